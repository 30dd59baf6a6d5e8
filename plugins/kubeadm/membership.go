package kubeadm

import (
	"context"
	"crypto/rand"
	"net/netip"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const membershipName = "cluster-membership"

// membershipComponent settles which cluster the node belongs to, before any of its files are made.
func (e *engine) membershipComponent() sdk.Component {
	component := e.changer.First(e.planMembership).Component(membershipName, sdk.Identity)
	component.Commands = keelson.Commands(operator{e, joiners})
	return component
}

func (e *engine) planMembership(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	r, err := readRecord(ctx, host)
	if err != nil {
		return keelson.Step{}, err
	}
	if keelson.OneCopyDamaged(host, recordFile) {
		// An update rewrites both copies, and cannot undo another's.
		return note(ctx, host, recordFile+" or its spare is damaged", func(*record) {}), nil
	}
	return e.planForDisk(ctx, host, r)
}

func (e *engine) planForDisk(ctx context.Context, host *sdk.Host, r record) (keelson.Step, error) {
	state, err := lookAtDisk(host)
	if err != nil {
		return keelson.Step{}, err
	}
	role, foreign := e.board.Node.Role, e.invitedElsewhere(host)
	switch {
	case state == worker && role != sdk.Worker, state == controlPlane && role == sdk.Worker && !foreign:
		return keelson.RefuseRole(role, string(state)), nil
	case foreign && (state == worker || len(r.Peers) > 0):
		return keelson.RefuseOtherCluster(), nil
	case foreign && state == controlPlane:
		other, err := e.remote(host, record{})
		if err != nil {
			return keelson.Step{}, err
		}
		return e.changer.Abandon(ctx, host, other), nil
	case state == partial && (foreign || (role == sdk.Worker && e.config.Site.Given())):
		return disk().Begin(host, keelson.Change{Why: "the disk holds keys that no cluster has used", Aside: keelson.DatedLabel("unused")}), nil
	case role == sdk.Worker:
		return e.planWorker(ctx, host)
	case r.Phase == joined && len(r.Peers) == 0 && !holdsData(host):
		return keelson.Mend(func() error { return e.recoverLost(ctx, host) }, "etcd's data is gone"), nil
	case state == controlPlane && (r.Phase != joining || authoritiesWhole(host)):
		return e.changer.Stagger(host), nil
	}
	return e.planBlank(ctx, host, r)
}

// invitedElsewhere says whether the drop-in pins another CA than the disk holds.
func (e *engine) invitedElsewhere(host *sdk.Host) bool {
	if !e.config.Site.Given() {
		return false
	}
	held := heldCA(host)
	return held != "" && !bootstrap.SameOrSuccessor(held, e.config.Site.CA)
}

// remote signs its own way in if the node holds the cluster's keys, and else shows the token.
func (e *engine) remote(host *sdk.Host, known record) (*keelson.Remote, error) {
	keys := e.config.Site.Authorities
	if !e.isWorker() && !e.invitedElsewhere(host) && authoritiesWhole(host) {
		keys, _ = readAuthorityFiles(host) // without them the token is used
	}
	return keelson.NewRemote(e.config.Site, keys, e.board.Cluster.Endpoint, known.Peers)
}

// planBlank is for a control plane or a witness whose etcd has no data.
func (e *engine) planBlank(ctx context.Context, host *sdk.Host, r record) (keelson.Step, error) {
	site := e.config.Site
	mayFound := len(r.Peers) == 0 && site.MayFound(e.board.Node.Role)
	left, err := e.changer.HasLeft(host)
	switch {
	case err != nil:
		return keelson.Step{}, err
	case (r.Phase == joining || r.Phase == founding) && authoritiesWhole(host):
		return keelson.Done(), nil
	case r.Phase == founding && mayFound && !site.Given():
		return keelson.Done(), nil // kubeadm makes the authorities
	case left && !site.Given() && len(r.Peers) == 0:
		return keelson.AwaitReturn(), nil
	case !mayFound && !site.Given() && len(r.Peers) == 0:
		return keelson.AwaitDropIn(), nil
	case e.board.Cluster.Endpoint == "" && mayFound:
		return keelson.Done(), nil
	}
	remote, err := e.remote(host, r)
	if err != nil {
		return keelson.Step{}, err
	}
	servers, cause := e.admit(ctx, host, remote, r)
	switch {
	case cause == nil:
		join := func() error { return e.beginJoin(ctx, host, remote, record{Phase: joining, Peers: servers}) }
		return e.changer.OrGoBack(ctx, host, keelson.Mend(join, "this node has yet to join the cluster"), nil), nil
	case !mayFound:
		return e.changer.AwaitCluster(ctx, host, cause), nil
	}
	return e.changer.FoundUnlessHeard(ctx, host, remote, cause, func() error {
		if err := installAuthorities(host, site.Authorities); err != nil {
			return err
		}
		return record{Phase: founding, Token: rand.Text()}.save(host)
	}), nil
}

// admit lets the node call itself blank only if its disk shows no sign of the cluster.
func (e *engine) admit(ctx context.Context, host *sdk.Host, remote *keelson.Remote, r record) ([]netip.Addr, error) {
	if r.Phase != "" || len(r.Peers) > 0 || (heldCA(host) != "" && !e.config.Site.Founder) {
		return remote.Admit(ctx, host)
	}
	return e.changer.AdmitBlank(ctx, host, remote)
}

// FoundAnyway implements [keelson.Founder].
func (o operator) FoundAnyway() error { return o.changer.FoundAnyway() }

func (e *engine) beginJoin(ctx context.Context, host *sdk.Host, remote *keelson.Remote, r record) error {
	keys, err := remote.Authorities(ctx)
	if err != nil {
		return err
	}
	// The record comes first: with the keys alone, a node without a drop-in could found a rival.
	if err := r.save(host); err != nil {
		return err
	}
	return installAuthorities(host, keys)
}
