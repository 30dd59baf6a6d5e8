package longhorn

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// guard refuses a disruption while a replica is being rebuilt, or while this node has the last healthy one of
// a volume. The only node with storage may go ahead: its volumes have nowhere else to be.
func (c config) guard(ctx context.Context, host *sdk.Host, disruption sdk.Disruption) error {
	if disruption.ClusterSize <= 1 {
		return nil
	}
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	p, err := c.readPlacement(ctx, host)
	if err != nil {
		return fmt.Errorf("check whether the volumes are safe: %w", err)
	}
	if disruption.ClusterSize-len(p.excluded) <= 1 {
		return nil
	}
	s, err := readStorage(ctx, host)
	if err != nil {
		return fmt.Errorf("check whether the volumes are safe: %w", err)
	}
	var rebuilding, endangered []string
	for _, volume := range s.volumes {
		switch {
		case addonkit.Deleting(volume):
		case s.rebuilds(volume):
			rebuilding = append(rebuilding, volumeName(volume))
		case s.lastCopyIsOn(self.Name, volume):
			endangered = append(endangered, volumeName(volume))
		}
	}
	switch {
	case len(rebuilding) > 0:
		return fmt.Errorf("a replica of volume %s is being rebuilt; wait for that to end", kubeobject.Enumerate(rebuilding))
	case len(endangered) > 0:
		return fmt.Errorf("this node has the last healthy replica of volume %s; "+
			"bring the other nodes back, or raise the volume's numberOfReplicas", kubeobject.Enumerate(endangered))
	}
	return nil
}

// rebuilds skips an engine that has stopped, whose status is stale.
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
	return s.copiesOff(self, volume) == 0 && slices.ContainsFunc(s.replicas, func(replica sdk.Object) bool {
		return partOf(volume, replica) && healthy(replica) && replica.String("spec", "nodeID") == self
	})
}
