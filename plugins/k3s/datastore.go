package k3s

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	datastoreName = "k3s-datastore"
	masterLeases  = "/registry/masterleases"
	// unfinishedDir keeps the last conversion that was cut off.
	unfinishedDir = etcdDir + "-unfinished"
)

func hasData(host *sdk.Host) bool { return exists(host, sqliteFile) || exists(host, etcdFile) }

func (d *driver) apiComponent() sdk.Component {
	component := planWith(d.planAPI).Component("kube-apiserver", sdk.Kubelet)
	component.Provides = []string{sdk.KubernetesAPI}
	if slices.Contains(d.config.Addons, "local-storage") { // whose class k3s makes the default
		component.Provides = append(component.Provides, wellknown.Storage)
	}
	if d.board.Node.Role == sdk.ControlPlane {
		component.Stall, component.Ceiling = 0, 0 // only another node's is waited for without limit
	}
	return component
}

func (d *driver) planAPI(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	err := engine.AskAPI(ctx, host, "/readyz")
	switch {
	case err != nil && d.board.Node.Role != sdk.ControlPlane:
		return plan.Await("the API server at %s to report that it is ready", d.board.Cluster.Endpoint), nil
	case err != nil:
		return plan.Report(sdk.Waiting("k3s's API server to report that it is ready").WithRecheck(plan.WhileWaiting)), nil
	case d.cluster.JoinMayRollBack(host):
		return plan.Fix(func() error { return d.cluster.KeepJoin(host) }, "the join has succeeded"), nil
	case !r.Converting:
		return plan.Report(sdk.Ready().WithRecheck(plan.WhileReady)), nil
	case !exists(host, etcdDir+"/member"):
		return plan.Await("k3s to move its data from SQLite to etcd"), nil
	case exists(host, sqliteFile):
		// The init system has started k3s again after a crash, and it takes a part of the data for all.
		return plan.Fix(func() error { return stop(ctx, host) }, "the move from SQLite to etcd was cut off"), nil
	}
	return plan.Fix(func() error {
		if err := syncDisk(host, dbDir); err != nil {
			return err
		}
		return d.update(ctx, host, func(r *joinState) { r.Converting = false })
	}, "the move to etcd is not saved as finished"), nil
}

// planConversion has k3s move to etcd at its next start. There is no way back but the snapshot.
func (d *driver) planConversion(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
		return plan.Report(sdk.Ready().WithWarning("the data stays in SQLite until the slot is committed")), err
	}
	return plan.Fix(func() error {
		if hasData(host) {
			if _, err := d.snapshots.Take(ctx, host, "before-etcd"); err != nil {
				return err
			}
		}
		return d.update(ctx, host, func(r *joinState) { r.Etcd, r.Converting = true, true })
	}, "the data has yet to move from SQLite to etcd"), nil
}

// dropUnfinishedConversion has k3s begin again. It renames the SQLite file last of all.
func dropUnfinishedConversion(host *sdk.Host, r joinState) error {
	if !r.Converting || !exists(host, sqliteFile) || !exists(host, etcdDir) {
		return nil
	}
	return errors.Join(store.Erase(host, unfinishedDir), store.MoveIfPresent(host.Path(etcdDir), host.Path(unfinishedDir)))
}

// planAddress lists this member at the node's new address. Until then k3s finds that it is not a member.
func planAddress(ctx context.Context, host *sdk.Host, r joinState) plan.Step {
	if node, err := host.Facts.Node(ctx); err != nil || !r.Address.IsValid() || r.Address == node.Address {
		return plan.Done()
	}
	q, err := localQuorum(ctx, host, r)
	if err != nil {
		q, _ = peersQuorum(ctx, host, r) // with no list there is nothing to do yet
	}
	if own, listed := q.Own(); listed && own.Address() != q.Node.Address {
		return plan.Fix(func() error {
			return q.Move(ctx, own, q.Node.Address)
		}, "etcd lists this node at %s, which it has left", own.Address())
	}
	return plan.Done()
}

func (d *driver) datastoreComponent() sdk.Component {
	component := follow(datastoreName, planWith(d.planDatastore), sdk.KubernetesAPI)
	component.Guard = d.cluster.Guard
	return component
}

func (d *driver) planDatastore(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	if r.Rotating {
		return plan.Fix(func() error { return d.rotate(ctx, host, r) }, "the server token has yet to be rotated"), nil
	}
	if !r.Etcd || r.Converting {
		return plan.Done(), nil
	}
	// This has the host look again when a node comes or goes.
	if _, err := host.Facts.Cluster(ctx); err != nil {
		return plan.Step{}, err
	}
	q, err := localQuorum(ctx, host, r)
	if err != nil {
		return plan.Await("this node's etcd to answer with a quorum: %v", err), nil
	}
	own, _ := q.Own()
	if peers := q.List.Addresses(own.Address()); !slices.Equal(peers, r.Peers) || r.Address != own.Address() {
		return d.planUpdate(ctx, host, "etcd's members have changed", func(r *joinState) {
			r.Peers, r.Address = peers, own.Address()
		}), nil
	}
	generation, err := r.generationIn(ctx, q.Client)
	if generation != r.Generation {
		return d.planUpdate(ctx, host, "another server has rotated the token", followToken(generation)), nil
	}
	leases, leasesErr := q.Keys(ctx, masterLeases)
	for _, lease := range leases {
		// The move from SQLite drops their lifetimes, and the Service goes on sending clients to a dead address.
		if !lease.Expires && lease.Name != masterLeases+"/"+q.Node.Address.String() {
			return plan.Fix(func() error { return q.Delete(ctx, lease.Name) }, "%s would never expire", lease.Name), nil
		}
	}
	return plan.Report(q.Health(ctx)), errors.Join(err, leasesErr)
}

const secretsFolder = "/registry/secrets"

// underOwnKey matches a value that is encrypted with a key that k3s has made, and not with one of the board's.
var underOwnKey = regexp.MustCompile(`^k8s:enc:\w+:v1:(aescbc|secretbox)key`)

// encryptedIn learns from the datastore whether the cluster has secrets-encryption, since an older release
// founds one without, whatever its CA says. Only until there is a Secret to tell by does the join state count.
func (r joinState) encryptedIn(ctx context.Context, member etcd.Client) (bool, error) {
	found, encrypted := false, false
	err := member.Walk(ctx, secretsFolder, func(_ string, value []byte) {
		found, encrypted = true, encrypted || underOwnKey.Match(value)
	})
	return encrypted || (!found && r.Encrypted), err
}
