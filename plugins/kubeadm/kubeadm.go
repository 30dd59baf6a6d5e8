// Package kubeadm makes the node part of a kubeadm cluster and keeps it so.
//
// kubeadm itself only ever writes to a folder in memory. What it made is
// compared with the disk and installed file by file, durably, by the component
// that needs it, so a boot can be cut anywhere and an ordinary one writes nothing.
//
// Files are named for their subject:
//   - membership, joinstate and worker are kubeadm's part in founding, joining and leaving.
//   - files, regenerate, stage and documents run kubeadm; authority and credential check what it made.
//   - staticpods, podstate, kubelet, api and controllers keep the control plane running.
//   - etcd* add this node to etcd, and repair its data; snapshots and restore save and restore that.
//   - upgrade* upgrade Kubernetes, rotation* replace the authorities, encryption* encrypt Secrets,
//     and serving* sign and verify the kubelets' serving certificates.
package kubeadm

import (
	"context"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/sdk"
)

const engineName = "kubeadm"

const membershipName = membership.ComponentName

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       engineName,
		Summary:    "Runs Kubernetes as static pods, set up by kubeadm",
		Defaults:   defaults(),
		Components: describe,
	}
}

// driver is what all the components share.
type driver struct {
	board   sdk.Board
	config  config
	release release
	cluster *membership.Lifecycle
	leaders election.Leaders
	// snapshots has the lock that lets one snapshot or restore run at a time.
	snapshots *snapshots.Snapshotter
}

func newDriver(board sdk.Board, config config) *driver {
	d, now := &driver{board: board, config: config}, time.Now()
	d.snapshots = d.newSnapshotter(now)
	d.cluster = &membership.Lifecycle{
		Changer: &nodestate.Changer{
			Disk: disk(), Site: config.Site, Started: now, StagedDir: stagedDir,
			Forget: forgetClusterSettings, PrepareRejoin: prepareRejoin, StageOwn: stageOwnDatabase, Install: installStaged,
		},
		Group: joiners, Engine: member{d}, Board: board, Snapshots: d.snapshots,
		StateFile: joinStateFile, FindsPeersThroughAPI: true,
	}
	return d
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	if setup.Board.Cluster.Engine != engineName {
		return nil, nil
	}
	var problems sdk.Problems
	if config.Site.Check(setup.Board, &problems); len(problems) > 0 {
		return nil, problems
	}
	d := newDriver(setup.Board, config)
	var err error
	if d.release, err = d.askRelease(context.Background(), setup); err != nil {
		return nil, err
	}
	dns, err := coreaddons.CoreDNS{
		API: d.api(), Config: config.CoreDNS, Image: d.release.images[coreaddons.CoreDNSName],
	}.Component()
	if err != nil {
		return nil, err
	}
	lookup := coreaddons.LookupComponent(d.board.Cluster, coreaddons.KubeProxyName, coreaddons.CoreDNSName)
	lookup.After = []string{controllersName}
	return slices.Concat(
		[]sdk.Component{
			d.cluster.Component(operator{d, d.cluster}), d.filesComponent(),
			coreaddons.ResolverComponent(),
			engine.WithPorts(d.kubeletComponent(), engine.KubeletPorts(config.Kubelet), d.cluster.Ports()),
		},
		d.cluster.PeersComponents(),
		d.roleComponents(),
		d.cluster.DeadlineComponents(d.withdraw),
		d.safetyComponents(),
		d.cluster.ResetComponents(d.deviceData()),
		d.cluster.RecoveryComponents(setup),
		[]sdk.Component{
			engine.RegistrationComponent(kubeletService, isLeaving),
			d.bootstrapComponent(),
			d.rotationComponent(),
			d.memoryComponent(),
			d.kubeProxy().Component(setup),
			dns,
			lookup,
		},
	), nil
}

func (d *driver) isWorker() bool { return d.board.Node.Role == sdk.Worker }

func (d *driver) roleComponents() []sdk.Component {
	if d.isWorker() {
		return []sdk.Component{
			d.remoteAPIComponent(), skew.WorkerVersion(d.release.number), renewalRequestComponent(),
			d.snapshots.WorkerComponent(snapshotsName),
		}
	}
	components := []sdk.Component{
		d.apiPodsComponent(),
		(&etcdData{driver: d}).component(),
		apiStartedComponent(),
		d.deadLeasesComponent(),
		apiComponent(),
		d.controllersComponent(),
		d.leases().RecordComponent(controllersName),
		(&upgrader{driver: d}).component(),
		d.etcdMemberComponent(),
		d.encryptionComponent(),
		(&apiLeases{}).component(),
		d.snapshots.Component(snapshotsName, etcdMemberName),
	}
	// Without an endpoint a node has no peers, and its boot skips these.
	if d.board.Cluster.Endpoint != "" {
		components = append(components, (&learner{driver: d}).component(), d.voteComponent(), renewalsComponent())
		components = append(components, (&joinerKey{driver: d}).component())
		components = append(components, joiners.SiteTokenComponent(d.config.Site.WorkersToken()))
	}
	return components
}
