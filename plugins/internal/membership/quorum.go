package membership

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

// Quorum is etcd's list of members, with a client of the one that gave it.
type Quorum struct {
	etcd.Client
	Node sdk.NodeFacts
	List etcd.Members
	// SQLite means that the node keeps its data in that instead, so its own list stays empty.
	SQLite bool
	// NodeName, if set, turns a member's name into that of its node.
	NodeName func(member string) string
}

// AskLocal takes the agreed list from the client's own member.
func (q *Quorum) AskLocal(ctx context.Context) error {
	if q.SQLite {
		return nil
	}
	return q.take(q.Members(ctx))
}

// AskPeers takes the agreed list from the first of these members that has one. Its error says what to wait for.
func (q *Quorum) AskPeers(ctx context.Context, peers []netip.Addr) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan Quorum, len(peers))
	for _, peer := range peers {
		asked := *q
		asked.Client = q.At(peer)
		go func() {
			_ = asked.take(asked.Members(ctx)) // an empty list says as much
			answers <- asked
		}()
	}
	for range peers {
		if answer := <-answers; len(answer.List) > 0 {
			*q = answer
			return nil
		}
	}
	return fmt.Errorf("etcd at %s to answer with a quorum", peers)
}

// take makes an answer the list, under the nodes' names.
func (q *Quorum) take(list etcd.Members, err error) error {
	if q.NodeName != nil {
		for i := range list {
			list[i].Name = q.NodeName(list[i].Name)
		}
	}
	q.List = list
	return err
}

// RequireUniqueName says what a joining node has to wait for while a running member at another address has its name.
func (q *Quorum) RequireUniqueName(ctx context.Context) error {
	if old, listed := q.Own(); listed && old.Address() != q.Node.Address && q.At(old.Address()).Listening(ctx) {
		return fmt.Errorf("a name of its own: the etcd member at %s is alive and also named %s", old.Address(), old.Name)
	}
	return nil
}

// Own finds the member that has this node's name or, failing that, its address.
func (q *Quorum) Own() (etcd.Member, bool) {
	if m, found := q.List.Find(func(m etcd.Member) bool { return m.Name == q.Node.Name }); found {
		return m, true
	}
	return q.List.Find(func(m etcd.Member) bool { return m.Address() == q.Node.Address })
}

// canLose refuses a removal after which too few voters would answer.
func (q *Quorum) canLose(ctx context.Context, going etcd.Member) error {
	voters := slices.DeleteFunc(q.voters(), func(m etcd.Member) bool { return m.ID == going.ID })
	if len(voters) == 0 {
		return fmt.Errorf(`%s is the cluster's only member: "keelson reset" erases the cluster`, going)
	}
	if absent := q.Absent(ctx, voters); len(voters)-len(absent) <= len(voters)/2 {
		return fmt.Errorf("etcd would lose its quorum without %s, "+
			"since %s does not answer: bring that back or remove it first", going, absent[0])
	}
	return nil
}

// voters leaves the learners out.
func (q *Quorum) voters() etcd.Members {
	return slices.DeleteFunc(slices.Clone(q.List), func(m etcd.Member) bool { return m.IsLearner })
}

// canMissOwn refuses if too few voters would answer while this node is silent but still listed.
func (q *Quorum) canMissOwn(ctx context.Context) error {
	own, listed := q.Own()
	if !listed || own.IsLearner {
		return nil
	}
	others := slices.DeleteFunc(q.voters(), func(m etcd.Member) bool { return m.ID == own.ID })
	switch absent := q.Absent(ctx, others); {
	case len(others)-len(absent) > len(q.voters())/2:
		return nil
	case len(absent) > 0:
		return fmt.Errorf("etcd would lose its quorum without %s, since %s does not answer: bring that back first",
			own, absent[0])
	}
	return fmt.Errorf("etcd would lose its quorum without %s", own)
}

// RemoveSafely removes a member that the cluster can lose.
func (q *Quorum) RemoveSafely(ctx context.Context, going etcd.Member) error {
	if err := q.canLose(ctx, going); err != nil {
		return err
	}
	return RetryChange(ctx, func() error { return q.Remove(ctx, going) })
}

// RetryChange outlasts the seconds in which etcd refuses a change because a member
// has only just connected or is catching up. Any other answer ends it.
func RetryChange(ctx context.Context, change func() error) error {
	for tries := 1; ; tries++ {
		err := change()
		if err == nil || tries == 20 || !etcd.IsTooSoon(err) {
			return err
		}
		if retry.Sleep(ctx, plan.AskPeersEvery) != nil {
			return err
		}
	}
}

// Health is ready, with a warning for whatever weakens the quorum.
func (q *Quorum) Health(ctx context.Context) sdk.Status {
	status := sdk.Ready().WithRecheck(time.Minute)
	if len(q.List) > 1 {
		for _, absent := range q.Absent(ctx, q.List) {
			status = status.WithWarning("etcd member %s does not answer", absent)
		}
	}
	if len(q.List) == 2 {
		status = status.WithWarning("etcd has two members and stops if either does: add a witness")
	}
	return status
}
