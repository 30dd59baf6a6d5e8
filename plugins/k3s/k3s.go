// Package k3s makes the node part of a k3s cluster and keeps it so.
//
// k3s runs as a service of the init system, on Keelson's containerd. The plugin
// makes the cluster's authorities itself and hands them to k3s as custom ones, so
// a kubeconfig exists before k3s has run, and a site's drop-ins are like any engine's.
package k3s

import (
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	engineName = "k3s"
	joiners    = jointoken.Group("system:bootstrappers:k3s:default-node-token")
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name: engineName, Summary: "Runs Kubernetes as k3s", Defaults: defaults(), Components: describe,
	}
}

// driver is what all the components share.
type driver struct {
	board     sdk.Board
	config    config
	images    imageList
	cluster   *membership.Lifecycle
	snapshots *snapshots.Snapshotter
	answers   answers
}

func newDriver(setup *sdk.Setup, config config) *driver {
	d := &driver{board: setup.Board, config: config, images: readImageList(setup)}
	d.snapshots = d.newSnapshotter()
	d.cluster = &membership.Lifecycle{
		Changer: &nodestate.Changer{
			Disk: disk(), Site: config.Site, Started: time.Now(), StagedDir: stagedDir,
			StageOwn: stageOwnDatabase, Install: d.installStaged,
		},
		Group: joiners, Engine: member{d}, Board: d.board, Snapshots: d.snapshots, StateFile: joinStateFile,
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
	d := newDriver(setup, config)
	api := coreaddons.API{Cluster: d.board.Cluster, Port: controlplane.APIPort}
	dns, err := coreaddons.CoreDNS{API: api, Config: config.CoreDNS, Image: d.images.coreDNS()}.Component()
	if err != nil {
		return nil, err
	}
	return slices.Concat([]sdk.Component{
		d.membershipComponent(), d.programComponent(), d.filesComponent(), coreaddons.ResolverComponent(),
		engine.WithPorts(d.serviceComponent(), engine.KubeletPorts(config.Kubelet), d.cluster.Ports()),
		d.apiComponent(), d.versionComponent(), d.memoryComponent(),
		engine.RegistrationComponent(serviceName, isLeaving),
		{Name: "cluster-bootstrap", Scope: sdk.ClusterScope, Objects: joiners.Rights()},
		dns, coreaddons.LookupComponent(d.board.Cluster, coreaddons.CoreDNSName),
	}, d.cluster.DeadlineComponents(d.withdraw), d.policy().Components(), d.cluster.PeersComponents(),
		d.cluster.ResetComponents(d.deviceData()), d.cluster.RecoveryComponents(setup), d.optionalComponents()), nil
}

func (d *driver) optionalComponents() (components []sdk.Component) {
	if d.config.Download.Version != "" {
		components = append(components, d.downloadComponent())
	}
	if len(d.config.Addons) > 0 {
		components = append(components, d.addonsComponent())
	}
	if d.isWorker() {
		return append(components, d.snapshots.WorkerComponent(snapshotsName))
	}
	components = append(components, d.datastoreComponent(), d.snapshots.Component(snapshotsName, datastoreName))
	if d.board.Node.Role == sdk.ControlPlane && d.board.Cluster.Endpoint != "" {
		components = append(components, passwordsComponent())
	}
	if d.board.Cluster.Endpoint != "" {
		components = append(components, joiners.SiteTokenComponent(d.config.Site.WorkersToken()))
	}
	return components
}

func (d *driver) isWorker() bool { return d.board.Node.Role == sdk.Worker }

// follow is a component that follows a planner, within the host's usual limits.
func follow(name string, p plan.Planner, needs ...string) sdk.Component {
	return sdk.Component{Name: name, Needs: needs, Apply: p.Apply, Check: p.Check}
}
