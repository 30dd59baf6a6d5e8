package k3s

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const membershipName = "cluster-membership"

// membershipComponent settles which cluster the node belongs to, before any of its files are made.
func (d *driver) membershipComponent() sdk.Component {
	component := d.changer.First(d.planMembership).Component(membershipName, sdk.Identity)
	component.After = []string{sdk.Slot}
	component.Commands = append(engine.Commands(operator{d, joiners}), d.command())
	return component
}

func (d *driver) planMembership(ctx context.Context, host *sdk.Host) (engine.Step, error) {
	r, err := readRecord(ctx, host)
	if err != nil {
		return engine.Step{}, err
	}
	if engine.OneCopyDamaged(host, recordFile) {
		// An update rewrites both copies, and cannot undo another component's.
		return d.note(ctx, host, recordFile+" or its spare is damaged", func(*record) {}), nil
	}
	site, role := d.config.Site, d.board.Node.Role
	foreign := site.Given() && !bootstrap.SameAuthority(r.CA, site.CA)
	switch {
	case r.isBlank():
		return d.planBlank(ctx, host)
	case r.Leaving:
		return d.planLeave(ctx, host, r)
	case !r.isServer() && role != sdk.Worker:
		return engine.RefuseRole(role, "worker"), nil
	case foreign && (!r.isServer() || len(r.Peers) > 0):
		return engine.RefuseOtherCluster(), nil
	case foreign:
		other, err := d.remote(record{})
		if err != nil {
			return engine.Step{}, err
		}
		return d.changer.Abandon(ctx, host, other), nil
	case r.isServer() && role == sdk.Worker:
		return engine.RefuseRole(role, "server"), nil
	}
	return d.planMember(ctx, host, r)
}

func (d *driver) planMember(ctx context.Context, host *sdk.Host, r record) (engine.Step, error) {
	if err := r.Foundation.Allows(controlplane.NewFoundation(d.board.Cluster, r.Foundation.Version)); err != nil {
		return engine.Refuse("%v", err), nil
	}
	switch token := d.config.Site.Token; {
	case d.board.Node.Role != sdk.ControlPlane && d.board.Cluster.Endpoint == "":
		return engine.Refuse("a %s needs cluster.endpoint, the address of its cluster's API", d.board.Node.Role), nil
	case !r.isServer() && token != "" && token != r.Token:
		return d.note(ctx, host, "the drop-in has a new token", func(r *record) { r.Token = token }), nil
	case r.isServer() && !r.Etcd && d.wantsEtcd():
		return d.planConversion(ctx, host)
	}
	return d.changer.Stagger(host), nil
}

func (d *driver) wantsEtcd() bool {
	return d.config.Datastore == "etcd" || d.board.Cluster.Endpoint != ""
}

// remote signs its way in if the record or the drop-in has the keys.
func (d *driver) remote(r record) (*engine.Remote, error) {
	if !r.isServer() {
		r.Keys = d.config.Site.Authorities
	}
	return engine.NewRemote(d.config.Site, r.Keys, d.board.Cluster.Endpoint, r.Peers)
}

func (d *driver) planBlank(ctx context.Context, host *sdk.Host) (engine.Step, error) {
	site := d.config.Site
	mayFound := site.MayFound(d.board.Node.Role)
	found := func() error { return d.found(host) }
	switch {
	case exists(host, dbDir) || exists(host, kubeletCert):
		return engine.Refuse(`%s holds a cluster that is not on record in %s: move the folder away, or erase it with "keelson reset"`, dataDir, recordFile), nil
	case !mayFound && !site.Given():
		return engine.AwaitDropIn(), nil
	case mayFound && d.board.Cluster.Endpoint == "":
		return engine.Mend(found, "the node has no cluster, so it founds one"), nil
	}
	remote, err := d.remote(record{})
	if err != nil {
		return engine.Step{}, err
	}
	r := record{CA: site.CA, Joined: true, Foundation: controlplane.NewFoundation(d.board.Cluster, "")}
	switch r.Peers, err = d.changer.AdmitBlank(ctx, host, remote); {
	case err != nil && mayFound:
		return d.changer.FoundUnlessHeard(ctx, host, remote, err, found), nil
	case err != nil:
		return d.changer.AwaitCluster(ctx, host, err), nil
	case d.isWorker():
		r.Token, r.Peers = site.Token, nil
		return join(host, r), nil
	}
	if r.Keys, err = remote.Authorities(ctx); err != nil {
		return engine.Step{}, err
	}
	r.Encrypted = bootstrap.EncryptsFromTheStart(r.CA)
	return d.planSeat(ctx, host, r)
}

// FoundAnyway implements [engine.Founder].
func (o operator) FoundAnyway() error { return o.changer.FoundAnyway() }

func join(host *sdk.Host, r record) engine.Step {
	return engine.Mend(func() error { return r.save(host) }, "this node has yet to join the cluster")
}

func (d *driver) found(host *sdk.Host) (err error) {
	r := record{Keys: d.config.Site.Authorities, Etcd: d.wantsEtcd(), Foundation: controlplane.NewFoundation(d.board.Cluster, "")}
	if !r.isServer() {
		if r.Keys, err = bootstrap.NewAuthorities(time.Now()); err != nil {
			return err
		}
	}
	r.CA = r.Keys[bootstrap.ClusterCA+".crt"]
	r.Encrypted = bootstrap.EncryptsFromTheStart(r.CA)
	return r.save(host)
}

// planSeat clears the way for a server. k3s joins etcd by itself, but not while a
// member has its name or its address, as the one before a wiped disk does.
func (d *driver) planSeat(ctx context.Context, host *sdk.Host, r record) (engine.Step, error) {
	q, err := peersQuorum(ctx, host, r)
	if err != nil {
		return d.changer.AwaitCluster(ctx, host, err), nil
	}
	switch old, listed := q.Own(); {
	case listed && old.Address() != q.Node.Address && etcd.Listening(ctx, old.Address()):
		return d.changer.AwaitCluster(ctx, host, fmt.Errorf("a name of its own: the member %s runs at %s", old, old.Address())), nil
	case listed:
		return engine.Mend(func() error { return q.Dismiss(ctx, old) }, "etcd still lists this node's predecessor"), nil
	}
	r.Etcd, r.Peers = true, q.List.Addresses(q.Node.Address)
	if r.Generation, err = r.generationIn(ctx, q.Client); err != nil {
		return engine.Step{}, err
	}
	if r.Encrypted, err = r.encryptedIn(ctx, q.Client); err != nil {
		return engine.Step{}, err
	}
	return join(host, r), nil
}

// withdraw keeps k3s stopped afterwards, since it would join again by itself.
// A server may have a vote once its etcd has run, as k3s promotes it unasked.
func (d *driver) withdraw(ctx context.Context, host *sdk.Host) error {
	r, err := readRecord(ctx, host)
	if err != nil || !r.isServer() {
		return err
	}
	askPeers := func() (engine.Quorum, error) { return peersQuorum(ctx, host, r) }
	if err := engine.Withdraw(ctx, exists(host, etcdLog), askPeers); err != nil {
		return err
	}
	if err := d.update(ctx, host, func(r *record) { r.Leaving = true }); err != nil {
		return err
	}
	return stop(ctx, host)
}

// planLeave stops k3s as soon as etcd has let it go, since it would join again by itself.
func (d *driver) planLeave(ctx context.Context, host *sdk.Host, r record) (engine.Step, error) {
	q, err := peersQuorum(ctx, host, r)
	if err != nil {
		return engine.Await("%v, to leave the cluster", err), nil
	}
	if own, listed := q.Own(); listed {
		return engine.Mend(func() error {
			if err := q.Dismiss(ctx, own); err != nil {
				return err
			}
			return stop(ctx, host)
		}, "etcd still lists this node, which is leaving"), nil
	}
	return engine.Mend(func() error {
		remote, err := d.remote(r)
		if err != nil {
			return err
		}
		if err := remote.DeleteNode(ctx, q.Node.Name); err != nil {
			host.Log.Warn(`the Node stays registered: run "keelson cluster remove-member" on a control plane`, "cause", err)
		}
		return d.changer.Record(host, d.changer.Departure(host))
	}, "this node has left etcd"), nil
}
