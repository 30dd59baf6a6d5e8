package k3s

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// joinState is this node's part in its cluster. A node that has none is blank.
type joinState struct {
	CA string `json:"ca"`
	// Keys are a server's, and Token is an agent's.
	Keys     bootstrap.Authorities        `json:"keys,omitempty"`
	Token    bootstrap.Token              `json:"token,omitempty"`
	Settings controlplane.ClusterSettings `json:"foundation"`
	// Etcd is false for SQLite. Converting lasts until k3s has moved the data over.
	Etcd       bool `json:"etcd,omitempty"`
	Converting bool `json:"converting,omitempty"`
	// Encrypted has k3s encrypt Secrets, which all servers must agree on from the cluster's first start.
	Encrypted bool `json:"encrypted,omitempty"`
	// Joined has k3s ask the endpoint first as it starts.
	Joined bool `json:"joined,omitempty"`
	// Peers are the other etcd members, and Address is where etcd lists this one.
	Peers   []netip.Addr `json:"peers,omitempty"`
	Address netip.Addr   `json:"address,omitzero"`
	// Generation counts the rotations of the server token. Rotating lasts until the next one has taken effect.
	Generation int  `json:"generation,omitempty"`
	Rotating   bool `json:"rotating,omitempty"`
	Leaving    bool `json:"leaving,omitempty"`
}

func (r joinState) isBlank() bool { return r.CA == "" }

func (r joinState) isServer() bool { return len(r.Keys) > 0 }

func readJoinState(ctx context.Context, host *sdk.Host) (joinState, error) {
	return store.ReadWithBackup[joinState](ctx, host, joinStateFile)
}

func (r joinState) save(host *sdk.Host) error { return store.WriteWithBackup(host, joinStateFile, r) }

// update changes the join state as it is by then.
func (d *driver) update(ctx context.Context, host *sdk.Host, change func(*joinState)) error {
	return store.UpdateWithBackup(ctx, host, joinStateFile, change)
}

// planUpdate is the step that updates the join state.
func (d *driver) planUpdate(ctx context.Context, host *sdk.Host, because string, change func(*joinState)) plan.Step {
	return plan.Fix(func() error { return d.update(ctx, host, change) }, "%s", because)
}

// derive makes a secret that every server can work out, and that outlives its disk.
func (r joinState) derive(purpose string) string {
	mac := hmac.New(sha256.New, []byte(r.Keys[bootstrap.ClusterCA+".key"]))
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func isLeaving(ctx context.Context, host *sdk.Host) bool {
	r, _ := readJoinState(ctx, host) // cluster-membership reports a damaged one
	return r.Leaving
}

// planWith hands a planner the join state, and has it wait while the node's state is being replaced.
func planWith(next func(context.Context, *sdk.Host, joinState) (plan.Step, error)) plan.Planner {
	return disk().UnlessChanging(func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		r, err := readJoinState(ctx, host)
		if err != nil || r.isBlank() || r.Leaving {
			return plan.Report(sdk.Waiting("the node to be in a cluster")), err
		}
		return next(ctx, host, r)
	})
}
