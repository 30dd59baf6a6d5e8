package kubeadm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	learnerName = "etcd-learner"
	// abandonedAfter is ample for a learner's node to start etcd, or to reboot.
	abandonedAfter = 3 * time.Minute
)

// learner gets a joining node onto etcd's list as a learner, which has no vote and
// so can cost no quorum. etcd takes one at a time.
type learner struct {
	*driver
	// silent times another node's learner that does not run. Calls for one component never overlap.
	silent plan.Stopwatch
}

// component waits for the images, so that the others have to wait for seconds only.
func (l *learner) component() sdk.Component {
	component := disk().UnlessChanging(l.plan).Component(learnerName, sdk.EngineFiles)
	component.Images = l.release.imagesOf("pause", "etcd", "kube-apiserver")
	return component
}

func (l *learner) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	r, err := readJoinState(ctx, host)
	if err != nil || r.Phase != joining {
		return plan.Done(), err
	}
	// Once etcd has run, the others may need its vote before they can answer.
	if hasRun, err := store.Exists(host, etcdDir+"/member/wal"); hasRun || err != nil {
		return plan.Done(), err
	}
	q, cause := l.cluster.PeersQuorum(ctx, host, r.Peers)
	if cause != nil {
		return l.cluster.AwaitCluster(ctx, host, cause), nil
	}
	if own, listed := q.Own(); listed && own.IsLearner && own.Name == "" && own.Address() == q.Node.Address {
		return planInitialCluster(ctx, host, r, q), nil
	}
	if old, listed := q.Own(); listed {
		if cause := q.RequireUniqueName(ctx); cause != nil {
			return l.cluster.AwaitCluster(ctx, host, cause), nil
		}
		if hasRun, err := store.Exists(host, etcdDir+"/member/wal"); hasRun || err != nil {
			return plan.Done(), err // it has started since the first look
		}
		remove := func() error { return q.RemoveSafely(ctx, old) }
		return l.cluster.OrRollBack(ctx, host, plan.Fix(remove, "etcd still lists %s, whose data is gone", old), nil), nil
	}
	if other, busy := q.List.Find(func(m etcd.Member) bool { return m.IsLearner }); busy {
		return l.cluster.OrRollBack(ctx, host, l.awaitOtherLearner(ctx, q, other), nil), nil
	}
	if absent := q.Absent(ctx, q.List); len(absent) > 0 {
		return l.cluster.AwaitCluster(ctx, host, fmt.Errorf(`etcd member %s to come back, `+
			`or for "keelson cluster remove-member %[1]s": etcd grows only while it is whole`, absent[0])), nil
	}
	add := func() error { return l.addLearner(ctx, q) }
	return l.cluster.OrRollBack(ctx, host, plan.Fix(add, "etcd does not list this node"), nil), nil
}

func (l *learner) addLearner(ctx context.Context, q membership.Quorum) error {
	snapshotCount, _ := strconv.ParseUint(l.config.ExtraArgs.Etcd["snapshot-count"], 10, 64) // it is seldom set
	if err := q.FillLog(ctx, snapshotCount); err != nil {
		return err
	}
	return membership.RetryChange(ctx, func() error { return q.AddLearner(ctx, q.Node.Address) })
}

func (l *learner) awaitOtherLearner(ctx context.Context, q membership.Quorum, other etcd.Member) plan.Step {
	if q.At(other.Address()).Listening(ctx) {
		l.silent = plan.Stopwatch{}
	}
	if l.silent.Observe(other.ID) > abandonedAfter {
		return plan.Fix(func() error {
			return q.Remove(ctx, other)
		}, "%s began to join etcd, and has been silent for %s", other, abandonedAfter)
	}
	return plan.Await("%s to finish joining etcd, which takes one node at a time", other)
}

// planInitialCluster keeps the list that etcd must be given at its first start.
func planInitialCluster(ctx context.Context, host *sdk.Host, r joinState, q membership.Quorum) plan.Step {
	var list []string
	for _, m := range q.List {
		list = append(list, cmp.Or(m.Name, q.Node.Name)+"="+etcd.PeerURL(m.Address()))
	}
	slices.Sort(list)
	if initial := strings.Join(list, ","); initial != r.InitialCluster {
		return planUpdate(ctx, host, "etcd's members are not saved yet", func(r *joinState) {
			r.InitialCluster, r.Peers = initial, q.List.Addresses(q.Node.Address)
		})
	}
	return plan.Done()
}

const voteName = "etcd-vote"

// voteComponent gets a learner its vote, and gives up that of a node that leaves.
func (d *driver) voteComponent() sdk.Component {
	return disk().UnlessChanging(d.planVote).Component(voteName, sdk.Kubelet)
}

func (d *driver) planVote(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	r, err := readJoinState(ctx, host)
	if err == nil && r.Phase == leaving {
		return d.cluster.PlanLeave(ctx, host, r.Peers, nil), nil
	} else if err != nil || r.Phase != joining {
		return plan.Done(), err
	}
	q, cause := d.cluster.PeersQuorum(ctx, host, r.Peers)
	if cause != nil && r.MayVote {
		return plan.Await("%v", cause), nil // its vote may be the one that they lack
	} else if cause != nil {
		return d.cluster.AwaitCluster(ctx, host, cause), nil
	}
	own, listed := q.Own()
	removeSelf := func() error { return q.RemoveSafely(ctx, own) }
	switch {
	case !listed:
		return disk().Begin(host, nodestate.Change{
			Why: "start the join again, since etcd has dropped this node", Backup: nodestate.DatedLabel("unfinished-join"),
		}), nil
	case own.Name == "":
		return d.cluster.OrRollBack(ctx, host,
			plan.Await("this node's etcd to start and copy the data; its log is below /var/log/pods"), removeSelf), nil
	case own.IsLearner && !r.MayVote:
		return planUpdate(ctx, host, "this node's etcd is about to ask for a vote", func(r *joinState) {
			r.MayVote = true
		}), nil
	case own.IsLearner:
		promote := func() error { return membership.RetryChange(ctx, func() error { return q.Promote(ctx, own) }) }
		return d.cluster.OrRollBack(ctx, host, plan.Fix(promote, "this node's etcd has no vote yet"), removeSelf), nil
	case disk().JoinMayRollBack(host):
		return plan.Fix(func() error { return disk().KeepJoin(host) }, "the join has succeeded"), nil
	}
	finish := func(r *joinState) { r.Phase, r.MayVote = joined, false }
	return planUpdate(ctx, host, "the join is not saved as finished", finish), nil
}

func (d *driver) withdraw(ctx context.Context, host *sdk.Host) error {
	r, err := readJoinState(ctx, host)
	if err != nil {
		return err
	}
	return d.cluster.Withdraw(ctx, host, r.Peers, r.MayVote)
}
