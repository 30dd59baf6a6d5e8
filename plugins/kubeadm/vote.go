package kubeadm

import (
	"context"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

const voteName = "etcd-vote"

// voteComponent gets a learner its vote, and gives up that of a node that leaves.
func (e *engine) voteComponent() sdk.Component {
	return disk().UnlessChanging(e.planVote).Component(voteName, sdk.Kubelet)
}

func (e *engine) planVote(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	r, err := readRecord(ctx, host)
	if err != nil || (r.Phase != joining && r.Phase != leaving) {
		return keelson.Done(), err
	}
	q, cause := e.quorum(ctx, host, r)
	if cause != nil && (r.Phase == leaving || r.MayVote) {
		return keelson.Await("%v", cause), nil // its vote may be the one that they lack
	} else if cause != nil {
		return e.changer.AwaitCluster(ctx, host, cause), nil
	}
	own, listed := q.Own()
	unseat := func() error { return q.Dismiss(ctx, own) }
	switch {
	case r.Phase == leaving && listed:
		return keelson.Mend(unseat, "this node is leaving, but is still an etcd member"), nil
	case r.Phase == leaving:
		return keelson.Mend(func() error { return e.depart(ctx, host, q) }, "this node has left etcd"), nil
	case !listed:
		return disk().Begin(host, keelson.Change{Why: "start the join again, since etcd has dropped this node", Aside: keelson.DatedLabel("unfinished-join")}), nil
	case own.Name == "":
		return e.changer.OrGoBack(ctx, host, keelson.Await("this node's etcd to start and copy the data; its log is below /var/log/pods"), unseat), nil
	case own.IsLearner && !r.MayVote:
		return note(ctx, host, "this node's etcd is about to ask for a vote", func(r *record) { r.MayVote = true }), nil
	case own.IsLearner:
		promote := func() error { return keelson.Persist(ctx, func() error { return q.Promote(ctx, own) }) }
		return e.changer.OrGoBack(ctx, host, keelson.Mend(promote, "this node's etcd has no vote yet"), unseat), nil
	case disk().OnTrial(host):
		return keelson.Mend(func() error { return disk().EndTrial(host) }, "the join has succeeded"), nil
	}
	finish := func(r *record) { r.Phase, r.MayVote = joined, false }
	return note(ctx, host, "the join is not on record as finished", finish), nil
}

func (e *engine) withdraw(ctx context.Context, host *sdk.Host) error {
	r, err := readRecord(ctx, host)
	if err != nil {
		return err
	}
	return keelson.Withdraw(ctx, r.MayVote, func() (keelson.Quorum, error) { return e.quorum(ctx, host, r) })
}

func (e *engine) depart(ctx context.Context, host *sdk.Host, q keelson.Quorum) error {
	remote, err := e.remote(host, record{Peers: q.List.Addresses(q.Node.Address)})
	if err != nil {
		return err
	}
	if err := remote.DeleteNode(ctx, q.Node.Name); err != nil {
		host.Log.Warn(`the Node stays registered: run "keelson cluster remove-member" on a control plane`, "cause", err)
	}
	return e.changer.Record(host, e.changer.Departure(host))
}
