package backup

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// lostVolumes returns those whose every replica with data was on a disk that has since been replaced.
func lostVolumes(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	volumes, volumesErr := listLonghorn(ctx, host, "Volume")
	replicas, replicasErr := listLonghorn(ctx, host, "Replica")
	nodes, nodesErr := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	disks := map[string]map[string]string{}
	for _, node := range nodes {
		var ids map[string]string
		reported := node.String("metadata", "annotations", wellknown.LonghornDisks)
		_ = json.Unmarshal([]byte(reported), &ids) // if it is unreadable, no disk counts as replaced
		disks[node.Ref().Name] = ids
	}
	lost, kept := map[string]bool{}, map[string]bool{}
	for _, replica := range replicas {
		spec := replica.Object("spec")
		switch present := disks[spec.String("nodeID")][path.Clean(spec.String("diskPath"))]; {
		case spec.String("healthyAt")+spec.String("lastHealthyAt") == "":
		case present != "" && present != spec.String("diskID"):
			lost[spec.String("volumeName")] = true
		default:
			kept[spec.String("volumeName")] = true
		}
	}
	return slices.DeleteFunc(volumes, func(volume sdk.Object) bool {
		return !lost[volume.Ref().Name] || kept[volume.Ref().Name]
	}), errors.Join(volumesErr, replicasErr, nodesErr)
}

// backupVolumeOf returns Longhorn's list of a volume's backups, or nil.
func backupVolumeOf(ctx context.Context, host *sdk.Host, volume sdk.Object) (sdk.Object, error) {
	all, err := listLonghorn(ctx, host, "BackupVolume")
	for _, candidate := range all {
		if candidate.String("spec", "volumeName") == volume.Ref().Name &&
			candidate.String("spec", "backupTargetName") == volume.String("spec", "backupTargetName") {
			return candidate, nil
		}
	}
	return nil, err
}
