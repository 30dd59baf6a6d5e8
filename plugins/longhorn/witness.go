package longhorn

import (
	"context"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	witnessTaint = "keelson.dev/witness:NoSchedule"
	// evictedAnnotation marks a Longhorn Node's eviction as this plugin's, to end if the role changes back.
	evictedAnnotation = "keelson.dev/witness-eviction"
)

// witnesses takes Longhorn off the nodes that have become witnesses: first the
// replicas, then the pods, which moving the replicas needs, and then Longhorn's Node.
func (c config) witnesses(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	var repairs []addonkit.Repair
	for _, member := range members {
		node, err := addon.Lookup(ctx, host, own("Node", member.Name))
		var found []addonkit.Repair
		switch evicted := node.Get("metadata", "annotations", evictedAnnotation) != nil; {
		case node == nil || addonkit.Deleting(node):
		case evicted != (member.Role == sdk.Witness):
			found = []addonkit.Repair{setEviction(host, node.Ref(), !evicted)}
		case evicted:
			found, err = c.evacuate(ctx, host, node)
		}
		if err != nil {
			return nil, err
		}
		repairs = append(repairs, found...)
	}
	return repairs, nil
}

func setEviction(host *sdk.Host, node sdk.Ref, evict bool) addonkit.Repair {
	change := sdk.Object{"spec": sdk.Object{"allowScheduling": !evict, "evictionRequested": evict}}
	change.Set(addonkit.Flag(evict), "metadata", "annotations", evictedAnnotation)
	return addonkit.PatchRepair(host, node, change,
		"the role of node %s has changed, and its eviction setting in Longhorn does not match", node.Name)
}

func (c config) evacuate(ctx context.Context, host *sdk.Host, node sdk.Object) ([]addonkit.Repair, error) {
	s, err := readStorage(ctx, host)
	if err != nil {
		return nil, err
	}
	witness := node.Ref().Name
	repairs, hasData, err := c.surplusReplicas(ctx, host, s, witness)
	if err != nil {
		return nil, err
	}
	for _, engine := range s.engines {
		hasData = hasData || engine.String("spec", "nodeID") == witness
	}
	for disk := range node.Object("status", "diskStatus") {
		hasData = hasData || len(diskState(node, disk).Object("status", "scheduledBackingImage")) > 0
	}
	kubeNode := addon.Find(s.kubeNodes, "Node", witness)
	marked := kubeNode.Get("metadata", "annotations", sdk.HoldsData) != nil
	switch {
	case hasData && !marked:
		change := sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{sdk.HoldsData: "true"}}}
		repairs = append(repairs,
			addonkit.PatchRepair(host, sdk.NodeRef(witness), change, "witness %s still has replicas", witness))
	case hasData:
	case marked || kubeNode.Get("metadata", "labels", nodeLabel) != nil:
		repairs = append(repairs,
			addonkit.PatchRepair(host, sdk.NodeRef(witness), withdrawal(), "Longhorn still runs on witness %s", witness))
	case managerMissing(node):
		repairs = append(repairs, addonkit.DeleteRepair(host, node.Ref(), "Longhorn still lists witness %s", witness))
	}
	return repairs, nil
}

// surplusReplicas deletes the witness's replicas of volumes that are whole on the
// other nodes. Longhorn would keep them until it had made a further copy, for
// which a site that has shrunk has no place.
func (c config) surplusReplicas(
	ctx context.Context, host *sdk.Host, s storage, witness string,
) (_ []addonkit.Repair, hasAny bool, _ error) {
	p, err := c.readPlacement(ctx, host)
	if err != nil {
		return nil, false, err
	}
	var repairs []addonkit.Repair
	for _, replica := range s.replicas {
		if replica.String("spec", "nodeID") != witness {
			continue
		}
		hasAny = true
		volume := s.volumeOf(replica)
		if volume == nil || addonkit.Deleting(replica) ||
			(everHadData(replica) && s.copiesOff(witness, volume) < max(1, min(replicaCount(volume), p.size))) {
			continue
		}
		follows, err := c.usesDefaultReplicas(ctx, host, volume)
		if err != nil {
			return nil, false, err
		}
		if follows && p.size > 0 && replicaCount(volume) > p.size {
			repairs = append(repairs, setReplicas(host, volume, p.size))
		}
		repairs = append(repairs, addonkit.DeleteRepair(host, replica.Ref(),
			"witness %s has a surplus replica of volume %s", witness, volumeName(volume)))
	}
	return repairs, hasAny, nil
}
