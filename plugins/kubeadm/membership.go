package kubeadm

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// member is kubeadm's part of the membership life cycle. It implements [membership.Engine] and [membership.Starter].
//
// Keelson runs etcd itself here. So after PlanJoin, the components etcd-learner and etcd-vote add the node
// to etcd and promote it, and a node leaves through etcd-vote, while its etcd still runs.
type member struct{ *driver }

func (m member) State(ctx context.Context, host *sdk.Host) (membership.State, error) {
	r, readErr := readJoinState(ctx, host)
	found, err := lookAtDisk(host)
	s := membership.State{KindErr: err, Peers: r.Peers, OtherCluster: m.invitedElsewhere(host)}
	switch found {
	case worker:
		s.Kind = membership.Worker
	case controlPlane:
		s.Kind = membership.Server
	case fresh, partial:
	}
	if !m.isWorker() && !s.OtherCluster && authoritiesWhole(host) {
		s.Keys, _ = readAuthorityFiles(host) // without them the drop-in is used
	}
	return s, readErr
}

// invitedElsewhere says whether the drop-in pins another CA than the disk has.
func (d *driver) invitedElsewhere(host *sdk.Host) bool {
	if !d.config.Site.Given() {
		return false
	}
	stored := storedCA(host)
	return stored != "" && !bootstrap.SameOrSuccessor(stored, d.config.Site.CA)
}

func (m member) Plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	r, readErr := readJoinState(ctx, host)
	found, err := lookAtDisk(host)
	if err := errors.Join(readErr, err); err != nil {
		return plan.Step{}, err
	}
	switch {
	case found == partial && (m.invitedElsewhere(host) || (m.isWorker() && m.config.Site.Given())):
		unused := nodestate.Change{Why: "the disk has keys that no cluster has used", Backup: nodestate.DatedLabel("unused")}
		return disk().Begin(host, unused), nil
	case m.isWorker():
		return m.planWorker(ctx, host)
	case r.Phase == joined && len(r.Peers) == 0 && !hasEtcdData(host):
		return plan.Fix(func() error { return m.recoverLost(ctx, host) }, "etcd's data is gone"), nil
	case found == controlPlane && (r.Phase != joining || authoritiesWhole(host)):
		return m.cluster.Stagger(host), nil
	}
	return m.planBlank(ctx, host, r)
}

// planBlank is for a control plane or a witness whose etcd has no data.
func (m member) planBlank(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	site := m.config.Site
	alone := !site.Given() && len(r.Peers) == 0
	switch left, err := m.cluster.HasLeft(host); {
	case err != nil:
		return plan.Step{}, err
	case (r.Phase == joining || r.Phase == founding) && authoritiesWhole(host):
		return plan.Done(), nil
	case r.Phase == founding && alone && site.MayFound(m.board.Node.Role):
		return plan.Done(), nil // kubeadm makes the authorities
	case left && alone:
		return membership.AwaitReturn(), nil
	}
	return m.cluster.PlanFoundOrJoin(ctx, host, m, m.past(host, r))
}

// past counts any sign of a cluster, but for the CA that a founder installs from its own drop-in.
func (d *driver) past(host *sdk.Host, r joinState) membership.Past {
	return membership.Past{Peers: r.Peers, SeenCluster: r.Phase != "" || (storedCA(host) != "" && !d.config.Site.Founder)}
}

// PlanStandalone has nothing to store: kubeadm makes the authorities, and etcd starts as a cluster of one.
func (member) PlanStandalone(*sdk.Host) plan.Step { return plan.Done() }

func (m member) Found(host *sdk.Host) error {
	if err := installAuthorities(host, m.config.Site.Authorities); err != nil {
		return err
	}
	return joinState{Phase: founding, Token: rand.Text()}.save(host)
}

func (m member) PlanJoin(
	ctx context.Context, host *sdk.Host, cluster *membership.Remote, servers []netip.Addr,
) (plan.Step, error) {
	join := func() error {
		keys, err := cluster.Authorities(ctx)
		if err != nil {
			return err
		}
		// The join state comes first: with the keys alone, a node without a drop-in could found a second cluster.
		if err := (joinState{Phase: joining, Peers: servers}).save(host); err != nil {
			return err
		}
		return installAuthorities(host, keys)
	}
	return m.cluster.OrRollBack(ctx, host, plan.Fix(join, "this node has yet to join the cluster"), nil), nil
}

func (member) LocalEtcd(ctx context.Context, host *sdk.Host) (membership.Quorum, error) {
	return localEtcd(ctx, host)
}

func (member) InvitationKeys(_ context.Context, host *sdk.Host) (bootstrap.Authorities, string, error) {
	keys, err := etcdKeys(host)
	return keys, storedCA(host), err
}

func (m member) StartLeaving(ctx context.Context, host *sdk.Host) error {
	if m.board.Cluster.Endpoint == "" {
		return membership.ErrOnlyMember // there is no etcd-vote
	}
	return updateJoinState(ctx, host, func(r *joinState) { r.Phase = leaving })
}
