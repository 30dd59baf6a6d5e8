package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/clustercmd"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// ErrNoDatastore marks the error of [Engine.LocalEtcd] on a node that is not meant to have any data.
var ErrNoDatastore = errors.New("this node has no datastore")

// LocalQuorum asks this node's own member, which answers only while etcd has a quorum.
func (l *Lifecycle) LocalQuorum(ctx context.Context, host *sdk.Host) (Quorum, error) {
	q, err := l.Engine.LocalEtcd(ctx, host)
	if err == nil {
		err = q.AskLocal(ctx)
	}
	return q, err
}

// PeersQuorum asks the other members. Its error says what to wait for.
func (l *Lifecycle) PeersQuorum(ctx context.Context, host *sdk.Host, peers []netip.Addr) (Quorum, error) {
	q, err := l.Engine.LocalEtcd(ctx, host)
	if err != nil {
		return q, err
	}
	silence := q.AskPeers(ctx, peers)
	if silence == nil || !l.FindsPeersThroughAPI {
		return q, silence
	}
	remote, err := l.Remote(ctx, host, peers)
	if err != nil {
		return q, err
	}
	if servers, err := remote.apiServers(ctx, q.Node.Address); err == nil && q.AskPeers(ctx, servers) == nil {
		return q, nil
	}
	return q, silence
}

// Guard says why this member must not be disrupted now. It asks etcd, since a Node is Ready while its member is down.
func (l *Lifecycle) Guard(ctx context.Context, host *sdk.Host, _ sdk.Disruption) error {
	s, err := l.Engine.State(ctx, host)
	if err != nil || len(s.Peers) == 0 {
		return err
	}
	q, err := l.Engine.LocalEtcd(ctx, host)
	if err != nil {
		return err
	}
	if q.List, err = q.KnownMembers(ctx); err != nil && len(s.Peers) > 1 && q.AskPeers(ctx, s.Peers) != nil {
		return fmt.Errorf("etcd does not answer here, and has no quorum at %s: %w", s.Peers, err)
	}
	// One or two voters have no quorum to keep: it is lost whenever either is down.
	if len(q.voters()) > 2 {
		return q.canMissOwn(ctx)
	}
	return nil
}

// Members makes do with the API or etcd alone, since it is needed most when one is down.
func (l *Lifecycle) Members(ctx context.Context, host *sdk.Host) ([]clustercmd.Member, error) {
	members, apiErr := clustercmd.RegisteredMembers(ctx, host)
	q, err := l.Engine.LocalEtcd(ctx, host)
	switch {
	case l.Board.Node.Role == sdk.Worker, errors.Is(err, ErrNoDatastore):
		return members, apiErr
	case err == nil && q.SQLite:
		if i := slices.IndexFunc(members, func(m clustercmd.Member) bool { return m.Name == q.Node.Name }); i >= 0 {
			members[i].Datastore = "sqlite"
		}
		return members, apiErr
	case err == nil:
		err = q.take(q.KnownMembers(ctx))
	}
	if err != nil {
		return nil, errors.Join(err, apiErr)
	}
	return q.withDatastore(ctx, members), nil
}

// withDatastore adds etcd's members to a list of Nodes.
func (q *Quorum) withDatastore(ctx context.Context, members []clustercmd.Member) []clustercmd.Member {
	leaders := q.Leaders(ctx, q.List)
	for _, m := range q.List {
		i := slices.IndexFunc(members, func(known clustercmd.Member) bool { return known.Name == m.Name })
		if i < 0 {
			i, members = len(members), append(members, clustercmd.Member{Name: m.String()})
		}
		members[i].Datastore, members[i].Address = datastoreStatus(m, leaders), m.Address().String()
	}
	slices.SortFunc(members, func(a, b clustercmd.Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func datastoreStatus(m etcd.Member, leaders map[string]string) string {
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

// Invite needs a quorum, so that the drop-in names the members that there are now.
func (l *Lifecycle) Invite(
	ctx context.Context, host *sdk.Host, role sdk.Role, expires time.Time,
) (bootstrap.DropIn, error) {
	if l.Board.Cluster.Endpoint == "" {
		return bootstrap.DropIn{}, errors.New(
			`the cluster has no stable address for others to join: set cluster.endpoint and run "keelson reload" first`)
	}
	keys, ca, err := l.Engine.InvitationKeys(ctx, host)
	if err != nil {
		return bootstrap.DropIn{}, err
	}
	q, err := l.LocalQuorum(ctx, host)
	if err != nil {
		return bootstrap.DropIn{}, err
	}
	site := bootstrap.Site{CA: ca, Peers: q.List.Addresses(netip.Addr{})}
	return l.Issue(ctx, host, bootstrap.DropIn{Role: role, Cluster: l.Board.Cluster, Site: site}, keys, expires)
}
