package longhorn

import (
	"context"
	"encoding/json"
	"maps"
	"path"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// diskSpec is a disk as a Longhorn Node has it.
type diskSpec struct {
	Path            string   `json:"path"`
	Type            string   `json:"diskType"`
	AllowScheduling bool     `json:"allowScheduling"`
	Reserved        int64    `json:"storageReserved"`
	Tags            []string `json:"tags"`
}

// offeredDisk is an entry of [diskAnnotation].
type offeredDisk struct {
	Name string `json:"name"`
	diskSpec
}

func diskName(dir string) string { return "keelson-" + sdk.Fingerprint([]byte(dir))[:12] }

func diskRepairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	nodes, err := host.Kube.List(ctx, all("Node"))
	if err != nil {
		return nil, err
	}
	var repairs []addonkit.Repair
	for _, node := range nodes {
		// Longhorn refuses a change to a node's disks until their status has caught up with the last.
		wanted, reported := node.Object("spec", "disks"), node.Object("status", "diskStatus")
		synced := maps.EqualFunc(wanted, reported, func(_, _ any) bool { return true })
		if !synced || !addon.Condition(node, "Ready", "True").Ready {
			continue
		}
		kubeNode, err := addon.Lookup(ctx, host, sdk.NodeRef(node.Ref().Name))
		if err != nil {
			return nil, err
		}
		replaced, err := replacedDisks(ctx, host, node, kubeNode)
		if err != nil {
			return nil, err
		}
		found := forgetDisks(host, node.Ref(), replaced)
		if found == nil {
			found = missingDisks(host, node, kubeNode)
		}
		repairs = append(repairs, found...)
	}
	return repairs, nil
}

// missingDisks finds the disks that a node offers and Longhorn lacks. Longhorn
// looks at the offer only while it has no disk for the node.
func missingDisks(host *sdk.Host, node, kubeNode sdk.Object) []addonkit.Repair {
	var offered []offeredDisk
	unreadable := json.Unmarshal([]byte(kubeNode.String("metadata", "annotations", diskAnnotation)), &offered) != nil
	added := sdk.Object{}
	for _, d := range offered {
		if diskAt(node, d.Path) == "" {
			added[diskName(d.Path)] = d.diskSpec
		}
	}
	if unreadable || len(added) == 0 || len(node.Object("spec", "disks")) == 0 {
		return nil
	}
	const problem = "a disk of node %s has not been added to Longhorn"
	return []addonkit.Repair{addonkit.PatchRepair(host, node.Ref(), diskChange(added), problem, node.Ref().Name)}
}

func diskChange(disks sdk.Object) sdk.Object { return sdk.Object{"spec": sdk.Object{"disks": disks}} }

// diskState wraps a disk's status as an object, so that its conditions can be read in the usual way.
func diskState(node sdk.Object, diskName string) sdk.Object {
	return sdk.Object{"status": node.Object("status", "diskStatus", diskName)}
}

// diskAt returns the name of a Longhorn Node's disk at a path, or "".
func diskAt(node sdk.Object, dir string) string {
	for diskName := range node.Object("spec", "disks") {
		if path.Clean(node.String("spec", "disks", diskName, "path")) == dir {
			return diskName
		}
	}
	return ""
}

// checkDisks waits for every disk to be ready. A disk that is full still serves its replicas, so unschedulable
// disks block only a node that has no replica.
func (c config) checkDisks(node sdk.Object) sdk.Status {
	var statuses []sdk.Status
	usable, refusal := false, ""
	for _, d := range c.disks() {
		state := diskState(node, diskAt(node, d.Path))
		if ready := state.Condition("Ready"); ready.String("status") != "True" {
			statuses = append(statuses,
				sdk.Waiting("Longhorn's disk %s to be ready%s", d.Path, addon.Because(ready)).WithProgress("disk "+d.Path))
			continue
		}
		schedulable := state.Condition("Schedulable")
		if schedulable.String("status") != "True" {
			refusal = addon.Because(schedulable)
			statuses = append(statuses, sdk.Ready().WithWarning("disk %s accepts no new replicas%s", d.Path, refusal))
		}
		usable = usable || schedulable.String("status") == "True" || len(state.Object("status", "scheduledReplica")) > 0
	}
	if !usable {
		statuses = append(statuses,
			sdk.Waiting("a disk of this node to accept replicas%s", refusal).WithProgress("no schedulable disk"))
	}
	return sdk.All(statuses...)
}
