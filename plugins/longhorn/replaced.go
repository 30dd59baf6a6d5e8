package longhorn

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// replacedDisk is a disk of a Longhorn Node whose folder now contains another.
// Longhorn refuses the new one for as long as it still lists the old.
type replacedDisk struct {
	name, path string
	// replicas were on the old disk.
	replicas []sdk.Ref
	// lastCopies names what may have no other copy than that on the old disk.
	lastCopies []string
}

// replacedDisks trusts only the IDs that the node has reported, since to Longhorn the bare folder
// of a disk that is not mounted looks like a new disk too.
func replacedDisks(ctx context.Context, host *sdk.Host, node, kubeNode sdk.Object) ([]replacedDisk, error) {
	var seen map[string]string
	reported := kubeNode.String("metadata", "annotations", wellknown.LonghornDisks)
	_ = json.Unmarshal([]byte(reported), &seen) // if unreadable, no disk counts as replaced
	var disks []replacedDisk
	for _, name := range slices.Sorted(maps.Keys(node.Object("spec", "disks"))) {
		disk := replacedDisk{name: name, path: path.Clean(node.String("spec", "disks", name, "path"))}
		state := diskState(node, name)
		recorded, found := state.String("status", "diskUUID"), seen[disk.path]
		changed := state.Condition("Ready").String("reason") == "DiskFilesystemChanged"
		if !changed || recorded == "" || found == "" || found == recorded {
			continue
		}
		if err := disk.readContents(ctx, host, recorded); err != nil {
			return nil, err
		}
		disks = append(disks, disk)
	}
	return disks, nil
}

func (d *replacedDisk) readContents(ctx context.Context, host *sdk.Host, id string) error {
	s, err := readStorage(ctx, host)
	if err != nil {
		return err
	}
	for _, replica := range s.replicas {
		if replica.String("spec", "diskID") != id {
			continue
		}
		d.replicas = append(d.replicas, replica.Ref())
		if volume := s.volumeOf(replica); volume != nil && everHadData(replica) && len(s.copies(volume)) == 0 {
			d.lastCopies = append(d.lastCopies, "volume "+volumeName(volume))
		}
	}
	images, err := host.Kube.List(ctx, all("BackingImage"))
	for _, image := range images {
		files := image.Object("status", "diskFileStatusMap")
		elsewhere := slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(disk string) bool {
			return disk != id && strings.HasPrefix(files.String(disk, "state"), "ready")
		})
		if files[id] != nil && !elsewhere && !addonkit.Deleting(image) {
			d.lastCopies = append(d.lastCopies, "backing image "+image.Ref().Name)
		}
	}
	return err
}

// forgetDisks removes the entries of old disks that nothing depends on. The
// node still offers their folders, so they come back as new disks.
func forgetDisks(host *sdk.Host, node sdk.Ref, disks []replacedDisk) []addonkit.Repair {
	var replicas []sdk.Ref
	closed, gone := sdk.Object{}, sdk.Object{}
	for _, disk := range disks {
		if len(disk.lastCopies) == 0 {
			replicas = append(replicas, disk.replicas...)
			closed[disk.name], gone[disk.name] = sdk.Object{"allowScheduling": false}, nil
		}
	}
	if len(gone) == 0 {
		return nil
	}
	return []addonkit.Repair{{
		Problem: fmt.Sprintf("Longhorn still lists a disk that was replaced on node %s", node.Name),
		Fix: func(ctx context.Context) error {
			if _, err := addon.Delete(ctx, host, replicas); err != nil {
				return err
			}
			// Longhorn lets a disk go only if it was closed to new replicas before.
			if err := host.MergePatch(ctx, node, diskChange(closed)); err != nil {
				return err
			}
			return host.MergePatch(ctx, node, diskChange(gone))
		},
	}}
}

func checkReplaced(disks []replacedDisk) sdk.Status {
	for _, disk := range disks {
		if len(disk.lastCopies) > 0 {
			return sdk.Waiting("the disk that was at %s, which may contain the last copy of %s: put it back, bring up a node "+
				"that has another copy, or delete what is lost", disk.path, kubeobject.Enumerate(disk.lastCopies))
		}
	}
	return sdk.Ready()
}
