package kubeadm

import (
	"context"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// joinState is this node's part in its cluster, as far as etcd's data does not show it.
type joinState struct {
	Phase phase `json:"phase,omitempty"`
	// Peers are the other etcd members. A node that has any never founds a cluster.
	Peers []netip.Addr `json:"peers,omitempty"`
	// Address is where they have this member on their list.
	Address netip.Addr `json:"address,omitzero"`
	// MayVote is set before a learner asks for its vote, whose grant it might not hear of.
	MayVote bool `json:"mayVote,omitempty"`
	// InitialCluster and Token matter to etcd's first start only. They stay,
	// since a change of flags would restart it.
	InitialCluster string `json:"initialCluster,omitempty"`
	Token          string `json:"token,omitempty"`
}

type phase string

const (
	founding phase = "founding"
	joining  phase = "joining"
	joined   phase = "member"
	leaving  phase = "leaving"
)

func readJoinState(ctx context.Context, host *sdk.Host) (joinState, error) {
	return store.ReadWithBackup[joinState](ctx, host, joinStateFile)
}

func (r joinState) save(host *sdk.Host) error { return store.WriteWithBackup(host, joinStateFile, r) }

// updateJoinState changes the join state as it is by then. A "cluster leave" that has come in between stands.
func updateJoinState(ctx context.Context, host *sdk.Host, change func(*joinState)) error {
	return store.UpdateWithBackup(ctx, host, joinStateFile, func(r *joinState) {
		if r.Phase != leaving {
			change(r)
		}
	})
}

// planUpdate is the step that updates the join state.
func planUpdate(ctx context.Context, host *sdk.Host, because string, change func(*joinState)) plan.Step {
	return plan.Fix(func() error { return updateJoinState(ctx, host, change) }, "%s", because)
}

// etcdFlags replace those that kubeadm gives a member on its own.
func (r joinState) etcdFlags() map[string]string {
	switch {
	case r.InitialCluster != "":
		return map[string]string{"initial-cluster": r.InitialCluster, "initial-cluster-state": "existing"}
	case r.Token != "":
		// Else its IDs would be those of a cluster that was founded at this address before.
		return map[string]string{"initial-cluster-token": r.Token}
	}
	return nil
}

func isLeaving(ctx context.Context, host *sdk.Host) bool {
	r, _ := readJoinState(ctx, host) // cluster-membership reports a damaged one
	return r.Phase == leaving
}
