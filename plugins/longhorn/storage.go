package longhorn

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// storage is the state of every volume.
type storage struct{ volumes, replicas, engines, instanceManagers, nodes, kubeNodes []sdk.Object }

func readStorage(ctx context.Context, host *sdk.Host) (s storage, err error) {
	for query, into := range map[sdk.Query]*[]sdk.Object{
		all("Volume"): &s.volumes, all("Replica"): &s.replicas, all("Engine"): &s.engines, all("Node"): &s.nodes,
		all("InstanceManager"): &s.instanceManagers, addonkit.Nodes(): &s.kubeNodes,
	} {
		if *into, err = host.Kube.List(ctx, query); err != nil {
			return storage{}, err
		}
	}
	return s, nil
}

func partOf(volume, part sdk.Object) bool {
	return part.String("spec", "volumeName") == volume.Ref().Name
}

// volumeOf returns a replica's volume, or nil if that is gone or going.
func (s storage) volumeOf(replica sdk.Object) sdk.Object {
	if volume := addon.Find(s.volumes, "Volume", replica.String("spec", "volumeName")); !addonkit.Deleting(volume) {
		return volume
	}
	return nil
}

func healthy(replica sdk.Object) bool {
	spec := replica.Object("spec")
	return spec.String("healthyAt") != "" && spec.String("failedAt") == "" && spec.Bool("active") &&
		!addonkit.Deleting(replica)
}

// everHadData is true of a failed replica too, which may yet be salvaged.
func everHadData(replica sdk.Object) bool {
	spec := replica.Object("spec")
	return spec.String("healthyAt")+spec.String("lastHealthyAt")+spec.String("failedAt") != ""
}

// copies returns the volume's replicas that can be counted on. Longhorn goes on
// calling a detached volume's replica healthy when its node or disk is gone.
func (s storage) copies(volume sdk.Object) []sdk.Object {
	return slices.DeleteFunc(slices.Clone(s.replicas), func(replica sdk.Object) bool {
		return !partOf(volume, replica) || !healthy(replica) || !s.serves(replica.String("spec", "nodeID")) ||
			!s.onReadyDisk(replica)
	})
}

func (s storage) copiesOff(node string, volume sdk.Object) int {
	onNode := func(replica sdk.Object) bool { return replica.String("spec", "nodeID") == node }
	return len(slices.DeleteFunc(s.copies(volume), onNode))
}

func (s storage) onReadyDisk(replica sdk.Object) bool {
	node := addon.Find(s.nodes, "Node", replica.String("spec", "nodeID"))
	for name := range node.Object("status", "diskStatus") {
		if state := diskState(node, name); state.String("status", "diskUUID") == replica.String("spec", "diskID") {
			return addon.Condition(state, "Ready", "True").Ready
		}
	}
	return false
}

// serves says whether a node's replicas can be counted on. A cordoned one
// may be next to go, and a witness is giving its own up.
func (s storage) serves(nodeName string) bool {
	node := addon.Find(s.kubeNodes, "Node", nodeName)
	witness := node.String("metadata", "labels", sdk.RoleLabel) == string(sdk.Witness)
	return addon.Condition(node, "Ready", "True").Ready && !addonkit.Cordoned(node) && !witness &&
		slices.ContainsFunc(s.instanceManagers, func(m sdk.Object) bool {
			return m.String("spec", "nodeID") == nodeName && m.String("status", "currentState") == "running"
		})
}
