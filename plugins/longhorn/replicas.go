package longhorn

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// replicasAnnotation is the number that this plugin last gave a volume. Any other is the user's.
const replicasAnnotation = "keelson.dev/replicas"

// replicaCounts gives the volumes that follow the default number as many replicas as the site now allows.
func (c config) replicaCounts(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	p, err := c.readPlacement(ctx, host)
	if err != nil || p.size <= 1 {
		return nil, err
	}
	volumes, err := host.Kube.List(ctx, all("Volume"))
	if err != nil {
		return nil, err
	}
	engines, err := host.Kube.List(ctx, all("EngineImage"))
	if err != nil {
		return nil, err
	}
	want := min(c.replicas(p.size), p.size)
	var repairs []addonkit.Repair
	for _, volume := range volumes {
		// A new node may lack an older engine's image, and Longhorn upgrades no engine of a degraded volume.
		everywhere := slices.ContainsFunc(engines, func(engine sdk.Object) bool {
			return engine.String("spec", "image") == volume.String("status", "currentImage") &&
				engine.String("status", "state") == "deployed"
		})
		if replicaCount(volume) >= want || !everywhere {
			continue
		}
		if follows, err := c.usesDefaultReplicas(ctx, host, volume); err != nil {
			return nil, err
		} else if follows {
			repairs = append(repairs, setReplicas(host, volume, want))
		}
	}
	return repairs, nil
}

func replicaCount(volume sdk.Object) int { return int(volume.Int("spec", "numberOfReplicas")) }

func setReplicas(host *sdk.Host, volume sdk.Object, count int) addonkit.Repair {
	change := sdk.Object{"spec": sdk.Object{"numberOfReplicas": count}}
	change.Set(strconv.Itoa(count), "metadata", "annotations", replicasAnnotation)
	return addonkit.PatchRepair(host, volume.Ref(), change, "volume %s should have %d replicas", volumeName(volume), count)
}

// usesDefaultReplicas says whether neither its class nor a person chose a volume's number of replicas.
func (c config) usesDefaultReplicas(ctx context.Context, host *sdk.Host, volume sdk.Object) (bool, error) {
	spec, claimed := volume.Object("spec"), volume.String("status", "kubernetesStatus", "pvName")
	// Longhorn fixes the number for the first, and ties it to other things for the V2 engine.
	if spec.String("dataLocality") == "strict-local" || spec.String("dataEngine") == "v2" || claimed == "" ||
		addonkit.Deleting(volume) {
		return false, nil
	}
	pv, err := addon.Lookup(ctx, host, sdk.Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: claimed})
	if pv.String("metadata", "annotations", "pv.kubernetes.io/provisioned-by") != driver {
		return false, err
	}
	className := pv.String("spec", "storageClassName")
	first := pv.String("spec", "csi", "volumeAttributes", "numberOfReplicas")
	class, ours := c.StorageClasses[className]
	if class.Replicas != 0 || class.Parameters["numberOfReplicas"] != "" || (!ours && className != name && first != "") {
		return false, nil
	}
	given := cmp.Or(volume.String("metadata", "annotations", replicasAnnotation), first)
	return given == "" || given == strconv.Itoa(replicaCount(volume)), nil
}
