package longhorn

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// guard lets a lone node go ahead: its volumes have nowhere else to be.
func guard(ctx context.Context, host *sdk.Host, disruption sdk.Disruption) error {
	if disruption.ClusterSize <= 1 {
		return nil
	}
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	s, err := readStorage(ctx, host)
	if err != nil {
		return fmt.Errorf("cannot tell whether the volumes are safe: %w", err)
	}
	var rebuilding, endangered []string
	for _, volume := range s.volumes {
		switch {
		case deleting(volume):
		case s.rebuilds(volume):
			rebuilding = append(rebuilding, volumeName(volume))
		case s.lastCopyIsOn(self.Name, volume):
			endangered = append(endangered, volumeName(volume))
		}
	}
	switch {
	case len(rebuilding) > 0:
		return fmt.Errorf("a replica of volume %s is being rebuilt; wait for that to end", addon.Enumerate(rebuilding))
	case len(endangered) > 0:
		return fmt.Errorf("this node holds the last healthy replica of volume %s; bring the other nodes back, or raise the volume's numberOfReplicas",
			addon.Enumerate(endangered))
	}
	return nil
}

// storage is the state of every volume.
type storage struct{ volumes, replicas, engines, instanceManagers, nodes []sdk.Object }

func readStorage(ctx context.Context, host *sdk.Host) (s storage, err error) {
	for query, into := range map[sdk.Query]*[]sdk.Object{
		all("Volume"): &s.volumes, all("Replica"): &s.replicas, all("Engine"): &s.engines,
		all("InstanceManager"): &s.instanceManagers, {APIVersion: "v1", Kind: "Node"}: &s.nodes,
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

// rebuilds passes over an engine that has stopped, whose status is a relic.
func (s storage) rebuilds(volume sdk.Object) bool {
	return slices.ContainsFunc(s.engines, func(engine sdk.Object) bool {
		status := engine.Object("status")
		if !partOf(volume, engine) || status.String("currentState") != "running" {
			return false
		}
		for replica := range status.Object("rebuildStatus") {
			if status.Bool("rebuildStatus", replica, "isRebuilding") {
				return true
			}
		}
		const writeOnly = "WO"
		return slices.Contains(slices.Collect(maps.Values(status.Object("replicaModeMap"))), writeOnly)
	})
}

func (s storage) lastCopyIsOn(self string, volume sdk.Object) bool {
	here, elsewhere := false, false
	for _, replica := range s.replicas {
		spec := replica.Object("spec")
		if partOf(volume, replica) && spec.String("healthyAt") != "" && spec.String("failedAt") == "" && spec.Bool("active") && !deleting(replica) {
			node := spec.String("nodeID")
			here, elsewhere = here || node == self, elsewhere || (node != self && s.serves(node))
		}
	}
	return here && !elsewhere
}

// serves says whether a node's replicas can be counted on. A cordoned one may be next to go.
func (s storage) serves(nodeName string) bool {
	node := addon.Find(s.nodes, "Node", nodeName)
	return addon.Condition(node, "Ready", "True").Ready && !node.Bool("spec", "unschedulable") &&
		slices.ContainsFunc(s.instanceManagers, func(m sdk.Object) bool {
			return m.String("spec", "nodeID") == nodeName && m.String("status", "currentState") == "running"
		})
}
