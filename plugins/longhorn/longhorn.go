// Package longhorn is the plugin that gives the device replicated block storage.
//
// It has four components. longhorn-node (node.go) prepares this node's disks and iSCSI. longhorn (objects.go,
// check.go, repair.go) installs Longhorn, and is ready when a volume can attach here. longhorn-snapshots
// (snapshots.go) adds the VolumeSnapshot API. longhorn-upkeep (upkeep.go) adapts volumes to a changed cluster.
package longhorn

import (
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	name       = "longhorn"
	namespace  = "longhorn-system"
	group      = "longhorn.io"
	apiVersion = group + "/v1beta2"
	driver     = "driver." + group
	// homeDir is where Longhorn keeps its engines' programs, wherever the disks are.
	homeDir = "/var/lib/longhorn"
	// likelyKubeletDir is assumed where the device cannot be asked.
	likelyKubeletDir = "/var/lib/kubelet"
)

// New returns the plugin.
func New() sdk.Plugin {
	return newPlugin(func(path string) error { return unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) })
}

func newPlugin(unmount func(path string) error) sdk.Plugin {
	return sdk.Definition[config]{
		Name: name, Summary: "Runs Longhorn, which provides replicated volumes",
		Defaults: config{
			Modules: []string{"iscsi_tcp"}, Services: []string{iscsiService},
			DataPath: homeDir, Snapshots: true, RecycleAfter: 2 * time.Minute,
		},
		Components: func(setup *sdk.Setup, c config) ([]sdk.Component, error) {
			return components(setup, node{config: c, taints: setup.Board.Node.Taints, unmount: unmount})
		},
	}
}

func components(setup *sdk.Setup, n node) ([]sdk.Component, error) {
	prepared := sdk.Component{
		Name: name + "-node", Needs: []string{sdk.KubernetesAPI, sdk.PodNetwork}, Roles: addon.WorkloadRoles(),
		Modules: n.Modules, Services: n.Services, Apply: n.apply, Check: n.check, Remove: n.remove,
	}
	prepared.Contributions = []sdk.Contribution{n.deviceData().Contribution()}
	prepared.Requires.Writable = n.folders()
	prepared.Requires.Programs = []string{"awk", "bash", "blkid", "curl", "findmnt", "grep", "lsblk"}
	if n.runsISCSI() {
		prepared.Requires.Programs = append(prepared.Requires.Programs, "iscsiadm")
	}
	cluster := sdk.Component{
		Name: name, Provides: []string{"storage", group}, Needs: []string{prepared.Name},
		Scope: sdk.ClusterScope, Roles: addon.WorkloadRoles(),
	}
	i, err := load(setup, n.config)
	var likely plan
	if err == nil {
		likely, err = i.plan(placement{size: 1, alone: true}, likelyKubeletDir)
	}
	if err != nil {
		failed, err := addon.Failed(err, cluster, snapshotComponent())
		return append(failed, prepared, n.upkeep()), err
	}
	cluster.Objects, cluster.Images = likely.kept, likely.images
	cluster.Reads = []sdk.Rule{
		{APIGroups: []string{group}, Resources: []string{
			"backingimages", "engineimages", "engines", "instancemanagers", "nodes", "replicas", "settings", "volumes",
		}},
		{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"csinodes", "storageclasses"}},
		{APIGroups: []string{"apps"}, Resources: []string{"daemonsets", "deployments"}},
	}
	cluster.Apply, cluster.Render, cluster.Check = i.apply, i.render, i.check
	cluster.Guard, cluster.Stop, cluster.Remove = n.guard, detach, i.remove
	return []sdk.Component{prepared, cluster, i.snapshots(likely), n.upkeep()}, nil
}

func managerRef() sdk.Ref   { return sdk.DaemonSetReady(namespace, "longhorn-manager").Object }
func csiPluginRef() sdk.Ref { return sdk.DaemonSetReady(namespace, "longhorn-csi-plugin").Object }

// own names one of Longhorn's resources.
func own(kind, name string) sdk.Ref {
	return sdk.Ref{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
}

// all selects all of Longhorn's resources of a kind.
func all(kind string) sdk.Query {
	return sdk.Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace}
}

func podRef(namespace, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name}
}
