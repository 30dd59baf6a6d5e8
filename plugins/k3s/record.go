package k3s

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// record is this node's part in its cluster. A node that has none is blank.
type record struct {
	CA string `json:"ca"`
	// Keys are a server's, and Token is an agent's.
	Keys       bootstrap.Authorities   `json:"keys,omitempty"`
	Token      bootstrap.Token         `json:"token,omitempty"`
	Foundation controlplane.Foundation `json:"foundation"`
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

func (r record) isBlank() bool { return r.CA == "" }

func (r record) isServer() bool { return len(r.Keys) > 0 }

func readRecord(ctx context.Context, host *sdk.Host) (record, error) {
	return engine.ReadWithSpare[record](ctx, host, recordFile)
}

func (r record) save(host *sdk.Host) error { return engine.WriteWithSpare(host, recordFile, r) }

// update changes the record as it is by then.
func (d *driver) update(ctx context.Context, host *sdk.Host, change func(*record)) error {
	return engine.UpdateWithSpare(ctx, host, recordFile, change)
}

// note is the step that updates the record.
func (d *driver) note(ctx context.Context, host *sdk.Host, because string, change func(*record)) engine.Step {
	return engine.Mend(func() error { return d.update(ctx, host, change) }, "%s", because)
}

// derive makes a secret that every server can work out, and that outlives its disk.
func (r record) derive(purpose string) string {
	mac := hmac.New(sha256.New, []byte(r.Keys[bootstrap.ClusterCA+".key"]))
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func isLeaving(ctx context.Context, host *sdk.Host) bool {
	r, _ := readRecord(ctx, host) // cluster-membership reports a damaged one
	return r.Leaving
}

// planWith hands a planner the record, and has it stand back while the node's state is being replaced.
func planWith(plan func(context.Context, *sdk.Host, record) (engine.Step, error)) engine.Planner {
	return disk().UnlessChanging(func(ctx context.Context, host *sdk.Host) (engine.Step, error) {
		r, err := readRecord(ctx, host)
		if err != nil || r.isBlank() || r.Leaving {
			return engine.Step{Status: sdk.Waiting("the node to be in a cluster")}, err
		}
		return plan(ctx, host, r)
	})
}
