package longhorn

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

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

// missingDisks finds the disks that nodes have offered since Longhorn first saw
// them, which is the only time that it looks. No disk is ever changed or taken away.
func missingDisks(ctx context.Context, host *sdk.Host) ([]repair, error) {
	nodes, err := host.Kube.List(ctx, all("Node"))
	if err != nil {
		return nil, err
	}
	var repairs []repair
	for _, node := range nodes {
		kubeNode, err := addon.Lookup(ctx, host, sdk.NodeRef(node.Ref().Name))
		if err != nil {
			return nil, err
		}
		var offered []offeredDisk
		unreadable := json.Unmarshal([]byte(kubeNode.String("metadata", "annotations", diskAnnotation)), &offered) != nil
		// Longhorn refuses a change to the disks of a node that is down.
		if unreadable || len(node.Object("spec", "disks")) == 0 || !addon.Condition(node, "Ready", "True").Ready {
			continue
		}
		added := sdk.Object{}
		for _, d := range offered {
			if diskAt(node, d.Path) == "" {
				added[diskName(d.Path)] = d.diskSpec
			}
		}
		if len(added) > 0 {
			repairs = append(repairs, repair{
				fault: fmt.Sprintf("Longhorn lacks a disk that node %s offers", node.Ref().Name),
				mend: func(ctx context.Context) error {
					return mergePatch(ctx, host, node.Ref(), sdk.Object{"spec": sdk.Object{"disks": added}})
				},
			})
		}
	}
	return repairs, nil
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

// checkDisks wants every disk ready. Disks that are full of replicas still serve
// them, so being unschedulable holds back only a node that has none.
func (c config) checkDisks(node sdk.Object) sdk.Status {
	var statuses []sdk.Status
	usable, refusal := false, ""
	for _, d := range c.disks() {
		state := sdk.Object{"status": node.Object("status", "diskStatus", diskAt(node, d.Path))}
		if ready := state.Condition("Ready"); ready.String("status") != "True" {
			statuses = append(statuses, sdk.Waiting("Longhorn's disk %s to be ready%s", d.Path, addon.Because(ready)).WithProgress("disk "+d.Path))
			continue
		}
		schedulable := state.Condition("Schedulable")
		if schedulable.String("status") != "True" {
			refusal = addon.Because(schedulable)
			statuses = append(statuses, sdk.Ready().WithWarning("disk %s takes no new replicas%s", d.Path, refusal))
		}
		usable = usable || schedulable.String("status") == "True" || len(state.Object("status", "scheduledReplica")) > 0
	}
	if !usable {
		statuses = append(statuses, sdk.Waiting("a disk of this node to take replicas%s", refusal).WithProgress("no schedulable disk"))
	}
	return sdk.All(statuses...)
}
