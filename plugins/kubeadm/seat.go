package kubeadm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
)

const (
	seatName = "etcd-learner"
	// abandonedAfter is ample for a learner's node to start etcd, or to reboot.
	abandonedAfter = 3 * time.Minute
)

// seat gets a joining node onto etcd's list as a learner, which has no vote and
// so can cost no quorum. etcd takes one at a time.
type seat struct {
	*engine
	// silent is another node's learner that does not run. Calls for one component never overlap.
	silent      string
	silentSince time.Time
}

// component waits for the images, so that the others are held up for seconds only.
func (s *seat) component() sdk.Component {
	component := disk().UnlessChanging(s.plan).Component(seatName, sdk.EngineFiles)
	component.Images = s.release.imagesOf("pause", "etcd", "kube-apiserver")
	return component
}

func (s *seat) plan(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	r, err := readRecord(ctx, host)
	if err != nil || r.Phase != joining {
		return keelson.Done(), err
	}
	// Once etcd has run, the others may need its vote before they can answer.
	if hasRun, err := keelson.Exists(host, etcdDir+"/member/wal"); hasRun || err != nil {
		return keelson.Done(), err
	}
	q, cause := s.quorum(ctx, host, r)
	if cause != nil {
		return s.changer.AwaitCluster(ctx, host, cause), nil
	}
	if own, listed := q.Own(); listed && own.IsLearner && own.Name == "" && own.Address() == q.Node.Address {
		return recordSeat(ctx, host, r, q), nil
	}
	if old, listed := q.Own(); listed {
		if old.Address() != q.Node.Address && etcd.Listening(ctx, old.Address()) {
			return s.changer.AwaitCluster(ctx, host, fmt.Errorf("a name of its own: the etcd member at %s is alive and also named %s", old.Address(), old.Name)), nil
		}
		if hasRun, err := keelson.Exists(host, etcdDir+"/member/wal"); hasRun || err != nil {
			return keelson.Done(), err // it has started since the first look
		}
		return s.changer.OrGoBack(ctx, host, keelson.Mend(func() error { return q.Dismiss(ctx, old) }, "etcd still lists %s, whose data is gone", old), nil), nil
	}
	if other, busy := q.List.Find(func(m etcd.Member) bool { return m.IsLearner }); busy {
		return s.changer.OrGoBack(ctx, host, s.awaitTurn(ctx, q, other), nil), nil
	}
	if absent := q.Absent(ctx, q.List); len(absent) > 0 {
		return s.changer.AwaitCluster(ctx, host, fmt.Errorf(`etcd member %s to come back, or for "keelson cluster remove-member %[1]s": etcd grows only while it is whole`, absent[0])), nil
	}
	add := func() error { return s.addLearner(ctx, q) }
	return s.changer.OrGoBack(ctx, host, keelson.Mend(add, "etcd does not list this node"), nil), nil
}

func (s *seat) addLearner(ctx context.Context, q keelson.Quorum) error {
	snapshotCount, _ := strconv.ParseUint(s.config.ExtraArgs.Etcd["snapshot-count"], 10, 64) // it is seldom set
	if err := q.OutgrowRestore(ctx, snapshotCount); err != nil {
		return err
	}
	return keelson.Persist(ctx, func() error { return q.AddLearner(ctx, q.Node.Address) })
}

func (s *seat) awaitTurn(ctx context.Context, q keelson.Quorum, other etcd.Member) keelson.Step {
	if s.silent != other.ID || etcd.Listening(ctx, other.Address()) {
		s.silent, s.silentSince = other.ID, time.Now()
	}
	if time.Since(s.silentSince) > abandonedAfter {
		return keelson.Mend(func() error { return q.Remove(ctx, other) }, "%s began to join etcd, and has been silent for %s", other, abandonedAfter)
	}
	return keelson.Await("%s to finish joining etcd, which takes one node at a time", other)
}

// recordSeat keeps the list that etcd must be given at its first start.
func recordSeat(ctx context.Context, host *sdk.Host, r record, q keelson.Quorum) keelson.Step {
	var list []string
	for _, m := range q.List {
		list = append(list, cmp.Or(m.Name, q.Node.Name)+"="+etcd.PeerURL(m.Address()))
	}
	slices.Sort(list)
	if initial := strings.Join(list, ","); initial != r.InitialCluster {
		return note(ctx, host, "etcd's members are not on record", func(r *record) {
			r.InitialCluster, r.Peers = initial, q.List.Addresses(q.Node.Address)
		})
	}
	return keelson.Done()
}
