package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
)

// Quorum is etcd's list of members, with a client of the one that gave it.
type Quorum struct {
	etcd.Client
	Node sdk.NodeFacts
	List etcd.Members
}

// AskAny takes the agreed list of the first of these members that has one.
func (q *Quorum) AskAny(ctx context.Context, peers []netip.Addr) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan Quorum, len(peers))
	for _, peer := range peers {
		asked := Quorum{Client: q.At(peer), Node: q.Node}
		go func() {
			asked.List, _ = asked.Members(ctx) // an empty list says as much
			answers <- asked
		}()
	}
	for range peers {
		if answer := <-answers; len(answer.List) > 0 {
			*q = answer
			return true
		}
	}
	return false
}

// Own finds the member that has this node's name or, failing that, its address.
func (q *Quorum) Own() (etcd.Member, bool) {
	if m, found := q.List.Find(func(m etcd.Member) bool { return m.Name == q.Node.Name }); found {
		return m, true
	}
	return q.List.Find(func(m etcd.Member) bool { return m.Address() == q.Node.Address })
}

// CanSpare refuses a removal after which too few voters would answer.
func (q *Quorum) CanSpare(ctx context.Context, going etcd.Member) error {
	voters := slices.DeleteFunc(slices.Clone(q.List), func(m etcd.Member) bool { return m.IsLearner || m.ID == going.ID })
	if len(voters) == 0 {
		return fmt.Errorf(`%s is the cluster's only member: "keelson reset" erases the cluster`, going)
	}
	if absent := q.Absent(ctx, voters); len(voters)-len(absent) <= len(voters)/2 {
		return fmt.Errorf("etcd would lose its quorum without %s, since %s does not answer: bring that back or remove it first", going, absent[0])
	}
	return nil
}

// Voters leaves the learners out.
func (q *Quorum) Voters() etcd.Members {
	return slices.DeleteFunc(slices.Clone(q.List), func(m etcd.Member) bool { return m.IsLearner })
}

// CanMissOwn refuses if too few voters would answer while this node is silent but still listed.
func (q *Quorum) CanMissOwn(ctx context.Context) error {
	own, listed := q.Own()
	if !listed || own.IsLearner {
		return nil
	}
	others := slices.DeleteFunc(q.Voters(), func(m etcd.Member) bool { return m.ID == own.ID })
	switch absent := q.Absent(ctx, others); {
	case len(others)-len(absent) > len(q.Voters())/2:
		return nil
	case len(absent) > 0:
		return fmt.Errorf("etcd would lose its quorum without %s, since %s does not answer: bring that back first", own, absent[0])
	}
	return fmt.Errorf("etcd would lose its quorum without %s", own)
}

// Guard says why a member with these peers must not be disrupted now. It asks etcd, since a Node
// is Ready while its member is down. One or two voters have no quorum to keep: it is away whenever either is.
func (q *Quorum) Guard(ctx context.Context, peers []netip.Addr) (err error) {
	if q.List, err = q.KnownMembers(ctx); err != nil && len(peers) > 1 && !q.AskAny(ctx, peers) {
		return fmt.Errorf("etcd does not answer here, and has no quorum at %s: %w", peers, err)
	}
	if len(q.Voters()) > 2 {
		return q.CanMissOwn(ctx)
	}
	return nil
}

// Dismiss removes a member that the cluster can spare.
func (q *Quorum) Dismiss(ctx context.Context, going etcd.Member) error {
	if err := q.CanSpare(ctx, going); err != nil {
		return err
	}
	return Persist(ctx, func() error { return q.Remove(ctx, going) })
}

// Persist outlasts the seconds in which etcd refuses a change because a member
// has only just connected or is catching up. Any other answer ends it.
func Persist(ctx context.Context, change func() error) error {
	for tries := 1; ; tries++ {
		err := change()
		if err == nil || tries == 20 || !etcd.IsTooSoon(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(AskPeersEvery):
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

// RegisteredMembers lists the Nodes.
func RegisteredMembers(ctx context.Context, host *sdk.Host) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	nodes, err := host.Facts.Cluster(ctx)
	var members []Member
	for _, node := range nodes {
		members = append(members, Member{Name: node.Name, Role: node.Role, Node: "not ready"})
		if node.Ready {
			members[len(members)-1].Node = "ready"
		}
	}
	return members, err
}

// WithDatastore adds etcd's members to a list of Nodes.
func (q *Quorum) WithDatastore(ctx context.Context, members []Member) []Member {
	leaders := q.Leaders(ctx, q.List)
	for _, m := range q.List {
		i := slices.IndexFunc(members, func(known Member) bool { return known.Name == m.Name })
		if i < 0 {
			i, members = len(members), append(members, Member{Name: m.String()})
		}
		members[i].Datastore, members[i].Address = standingOf(m, leaders), m.Address().String()
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func standingOf(m etcd.Member, leaders map[string]string) string {
	switch leader, answers := leaders[m.ID]; {
	case m.IsLearner:
		return "learner"
	case !answers:
		return "unreachable"
	case leader == m.ID:
		return "leader"
	}
	return "voter"
}

// RemoveNamed takes a node that is gone out of etcd, if it is there, and deletes its Node.
func (q *Quorum) RemoveNamed(ctx context.Context, host *sdk.Host, name string) (err error) {
	node := sdk.NodeRef(name)
	member, listed := q.List.Find(func(m etcd.Member) bool { return m.String() == name })
	switch {
	case name == q.Node.Name, listed && etcd.Listening(ctx, member.Address()):
		return fmt.Errorf(`%s is running: run "keelson cluster leave" there, or power it off first`, name)
	case listed:
		err = q.Dismiss(ctx, member)
	default:
		if _, err = host.Kube.Get(ctx, node); errors.Is(err, sdk.ErrNotFound) {
			return fmt.Errorf(`there is no member %q: "keelson cluster members" lists them`, name)
		}
	}
	if err != nil {
		return err
	}
	return host.Kube.Delete(ctx, node, sdk.DeleteOptions{})
}

// ExplainLostQuorum adds the way out to the failure of a verb that needs a quorum.
func ExplainLostQuorum(err error) error {
	return fmt.Errorf(`%w; if the quorum is lost for good, see "keelson cluster restore --survivor"`, err)
}
