package k3s

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const membershipName = membership.ComponentName

func (d *driver) membershipComponent() sdk.Component {
	component := d.cluster.Component(operator{d.cluster})
	component.After = []string{sdk.Slot}
	component.Commands = append(component.Commands, d.command())
	return component
}

// member is k3s's part of the membership life cycle. It implements [membership.Engine] and [membership.Starter].
//
// k3s adds itself to etcd and promotes itself as it starts, and joins again once it is removed.
// So PlanJoin only clears the way, and a node that leaves has k3s stopped.
type member struct{ *driver }

func (m member) State(ctx context.Context, host *sdk.Host) (membership.State, error) {
	r, err := readJoinState(ctx, host)
	s := membership.State{Peers: r.Peers, Keys: r.Keys}
	if r.isBlank() {
		return s, err
	}
	if s.Kind = membership.Worker; r.isServer() {
		s.Kind = membership.Server
	}
	s.OtherCluster = m.config.Site.Given() && !bootstrap.SameAuthority(r.CA, m.config.Site.CA)
	s.LeavesFirst = r.Leaving
	return s, err
}

func (m member) Plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	switch r, err := readJoinState(ctx, host); {
	case err != nil:
		return plan.Step{}, err
	case r.isBlank() && (exists(host, dbDir) || exists(host, kubeletCert)):
		return plan.Refuse(`%s contains a cluster that is not described in %s: `+
			`move the folder away, or erase it with "keelson reset"`, dataDir, joinStateFile), nil
	case r.isBlank():
		return m.cluster.PlanFoundOrJoin(ctx, host, m, membership.Past{})
	case r.Leaving:
		return m.cluster.PlanLeave(ctx, host, r.Peers, func() error { return stop(ctx, host) }), nil
	default:
		return m.planMember(ctx, host, r)
	}
}

func (d *driver) planMember(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	if err := r.Settings.Allows(controlplane.NewClusterSettings(d.board.Cluster, r.Settings.Version)); err != nil {
		return plan.Refuse("%v", err), nil
	}
	switch token := d.config.Site.Token; {
	case d.board.Node.Role != sdk.ControlPlane && d.board.Cluster.Endpoint == "":
		return plan.Refuse("a %s needs cluster.endpoint, the address of its cluster's API", d.board.Node.Role), nil
	case !r.isServer() && token != "" && token != r.Token:
		return d.planUpdate(ctx, host, "the drop-in has a new token", func(r *joinState) { r.Token = token }), nil
	case r.isServer() && !r.Etcd && d.wantsEtcd():
		return d.planConversion(ctx, host)
	}
	return d.cluster.Stagger(host), nil
}

func (d *driver) wantsEtcd() bool {
	return d.config.Datastore == "etcd" || d.board.Cluster.Endpoint != ""
}

func (m member) PlanStandalone(host *sdk.Host) plan.Step {
	return plan.Fix(func() error { return m.Found(host) }, "the node has no cluster, so it founds one")
}

func (m member) Found(host *sdk.Host) (err error) {
	r := joinState{
		Keys: m.config.Site.Authorities, Etcd: m.wantsEtcd(), Settings: controlplane.NewClusterSettings(m.board.Cluster, ""),
	}
	if !r.isServer() {
		// A time server may yet set the clock back.
		if r.Keys, err = bootstrap.NewAuthoritiesValid(nodeclock.Earliest(), time.Now().AddDate(10, 0, 0)); err != nil {
			return err
		}
	}
	r.CA = r.Keys[bootstrap.ClusterCA+".crt"]
	r.Encrypted = bootstrap.EncryptsFromTheStart(r.CA)
	return r.save(host)
}

func (m member) PlanJoin(
	ctx context.Context, host *sdk.Host, cluster *membership.Remote, servers []netip.Addr,
) (_ plan.Step, err error) {
	r := joinState{CA: m.config.Site.CA, Joined: true, Settings: controlplane.NewClusterSettings(m.board.Cluster, "")}
	if m.isWorker() {
		r.Token = m.config.Site.Token
		return join(host, r), nil
	}
	if r.Keys, err = cluster.Authorities(ctx); err != nil {
		return plan.Step{}, err
	}
	r.Peers, r.Encrypted = servers, bootstrap.EncryptsFromTheStart(r.CA)
	return m.planServerJoin(ctx, host, r)
}

func join(host *sdk.Host, r joinState) plan.Step {
	return plan.Fix(func() error { return r.save(host) }, "this node has yet to join the cluster")
}

// planServerJoin clears the way for a server. k3s joins etcd by itself, but not while a
// member has its name or its address, as the one before a wiped disk does.
func (d *driver) planServerJoin(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	q, err := peersQuorum(ctx, host, r)
	if err != nil {
		return d.cluster.AwaitCluster(ctx, host, err), nil
	}
	if cause := q.RequireUniqueName(ctx); cause != nil {
		return d.cluster.AwaitCluster(ctx, host, cause), nil
	}
	if old, listed := q.Own(); listed {
		return plan.Fix(func() error { return q.RemoveSafely(ctx, old) }, "etcd still lists this node's predecessor"), nil
	}
	r.Etcd, r.Peers = true, q.List.Addresses(q.Node.Address)
	if r.Generation, err = r.generationIn(ctx, q.Client); err != nil {
		return plan.Step{}, err
	}
	if r.Encrypted, err = r.encryptedIn(ctx, q.Client); err != nil {
		return plan.Step{}, err
	}
	return join(host, r), nil
}

// withdraw keeps k3s stopped afterwards, since it would join again by itself.
// A server may have a vote once its etcd has run, as k3s promotes it unasked.
func (d *driver) withdraw(ctx context.Context, host *sdk.Host) error {
	r, err := readJoinState(ctx, host)
	if err != nil || !r.isServer() {
		return err
	}
	if err := d.cluster.Withdraw(ctx, host, r.Peers, exists(host, etcdLog)); err != nil {
		return err
	}
	if err := d.update(ctx, host, func(r *joinState) { r.Leaving = true }); err != nil {
		return err
	}
	return stop(ctx, host)
}

func (member) LocalEtcd(ctx context.Context, host *sdk.Host) (membership.Quorum, error) {
	r, err := readJoinState(ctx, host)
	if err != nil {
		return membership.Quorum{}, err
	}
	return localEtcd(ctx, host, r)
}

func (member) InvitationKeys(ctx context.Context, host *sdk.Host) (bootstrap.Authorities, string, error) {
	r, err := readJoinState(ctx, host)
	if !r.Etcd && r.isServer() || r.Converting {
		err = errors.New(`the data has yet to move from SQLite to etcd: "keelson status" shows what for`)
	}
	return r.Keys, r.Keys[bootstrap.ClusterCA+".crt"], err
}

func (m member) StartLeaving(ctx context.Context, host *sdk.Host) error {
	return m.update(ctx, host, func(r *joinState) { r.Leaving = true })
}
