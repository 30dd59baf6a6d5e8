// Package kubeadm makes the node part of a kubeadm cluster and keeps it so.
//
// kubeadm itself only ever writes to a folder in memory. What it made is
// compared with the disk and installed file by file, durably, by the component
// that needs it, so a boot can be cut anywhere and an ordinary one writes nothing.
package kubeadm

import (
	"context"
	"slices"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

const engineName = "kubeadm"

const (
	whileWaiting = keelson.WhileWaiting
	whileReady   = keelson.WhileReady
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       engineName,
		Summary:    "Runs Kubernetes as kubeadm lays it out",
		Defaults:   defaults(),
		Components: describe,
	}
}

// engine is what all the components share.
type engine struct {
	board   sdk.Board
	config  config
	release release
	changer *keelson.Changer
	leaders keelson.Leaders
	// snapshots has the lock that lets one snapshot or restore run at a time.
	snapshots *keelson.Snapshotter
}

func newEngine(board sdk.Board, config config) *engine {
	e, now := &engine{board: board, config: config}, time.Now()
	e.changer = &keelson.Changer{
		Disk: disk(), Site: config.Site, Name: board.Node.Name, Started: now, StagedDir: stagedDir,
		Forget: forgetFoundation, PrepareRejoin: prepareRejoin, StageOwn: stageOwnDatabase, Install: installStaged,
	}
	e.snapshots = e.newSnapshotter(now)
	return e
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	if setup.Board.Cluster.Engine != engineName {
		return nil, nil
	}
	var problems sdk.Problems
	if config.Site.Check(setup.Board, &problems); len(problems) > 0 {
		return nil, problems
	}
	e := newEngine(setup.Board, config)
	var err error
	if e.release, err = e.askRelease(context.Background(), setup); err != nil {
		return nil, err
	}
	dns, err := keelson.CoreDNS{API: e.api(), Config: config.CoreDNS, Image: e.release.images[keelson.CoreDNSName]}.Component()
	if err != nil {
		return nil, err
	}
	lookup := keelson.LookupComponent(e.board.Cluster, keelson.KubeProxyName, keelson.CoreDNSName)
	lookup.After = []string{controllersName}
	return slices.Concat(
		[]sdk.Component{e.membershipComponent(), e.filesComponent(), keelson.ResolverComponent(), e.kubeletComponent()},
		e.roleComponents(),
		e.changer.DeadlineComponents(e.withdraw),
		e.safetyComponents(),
		e.changer.ResetComponents(e.deviceData()),
		[]sdk.Component{
			keelson.RegistrationComponent(kubeletService, isLeaving),
			e.bootstrapComponent(),
			e.rotationComponent(),
			e.memoryComponent(),
			e.kubeProxy().Component(setup),
			dns,
			lookup,
		},
	), nil
}

func (e *engine) isWorker() bool { return e.board.Node.Role == sdk.Worker }

func (e *engine) roleComponents() []sdk.Component {
	if e.isWorker() {
		return []sdk.Component{
			e.remoteAPIComponent(), keelson.WorkerVersion(e.release.number), renewalRequestComponent(),
			e.snapshots.WorkerComponent(snapshotsName),
		}
	}
	components := []sdk.Component{
		e.apiPodsComponent(),
		(&etcdData{engine: e}).component(),
		apiStartedComponent(),
		e.deadLeasesComponent(),
		apiComponent(),
		e.controllersComponent(),
		e.leases().RecordComponent(controllersName),
		(&upgrader{engine: e}).component(),
		etcdMemberComponent(),
		e.encryptionComponent(),
		(&apiLeases{}).component(),
		e.snapshots.Component(snapshotsName, etcdMemberName),
	}
	// Without an endpoint a node has no peers, and its boot is spared these.
	if e.board.Cluster.Endpoint != "" {
		components = append(components, (&seat{engine: e}).component(), e.voteComponent(), renewalsComponent())
		components = append(components, (&joinerKey{engine: e}).component())
	}
	if e.board.Cluster.Endpoint != "" {
		components = append(components, joiners.SiteTokenComponent(e.config.Site.WorkersToken()))
	}
	return components
}
