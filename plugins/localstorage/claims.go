package localstorage

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// selectedNode is where the scheduler notes on a claim the node that it has chosen for the claim's first pod.
const selectedNode = "volume.kubernetes.io/selected-node"

// claim is a PersistentVolumeClaim of one of this provisioner's classes.
type claim struct {
	sdk.Object
	class sdk.Object
}

func (c claim) node() string { return c.String("metadata", "annotations", selectedNode) }

// volumeName has nothing in it that the claim's author chooses.
func (c claim) volumeName() string { return "pvc-" + c.String("metadata", "uid") }

// refusal says why the claim cannot have a volume, if it cannot.
func (c claim) refusal() string {
	switch {
	case c.class.String("volumeBindingMode") != "WaitForFirstConsumer":
		return "its class " + c.class.Ref().Name + " must have volumeBindingMode: WaitForFirstConsumer"
	case c.String("spec", "volumeMode") == "Block":
		return "a local volume is a folder, so it cannot have volumeMode: Block"
	case c.Get("spec", "selector") != nil:
		return "it has a selector, which only an existing PersistentVolume can match"
	case c.Get("spec", "dataSource") != nil || c.Get("spec", "dataSourceRef") != nil:
		return "a local volume cannot start as a copy of a claim or a snapshot"
	}
	return ""
}

// hasPopulator is true of a claim that another controller, such as CDI, fills through a second claim.
func (c claim) hasPopulator() bool {
	group := c.String("spec", "dataSourceRef", "apiGroup")
	return group != "" && group != "snapshot.storage.k8s.io"
}

// cluster is what both components read of it.
type cluster struct {
	// waiting are the claims that have no volume yet.
	waiting []claim
	// volumes are all of them, whoever made them.
	volumes []volume
}

func readCluster(ctx context.Context, host *sdk.Host) (c cluster, _ error) {
	// Claims come first, so that none is taken to be waiting if it has got its volume in between.
	claims, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "PersistentVolumeClaim"})
	if err != nil {
		return c, err
	}
	volumes, err := host.Kube.List(ctx, allVolumes())
	for _, object := range volumes {
		c.volumes = append(c.volumes, volume{object})
	}
	claims = slices.DeleteFunc(claims, func(object sdk.Object) bool {
		return object.String("spec", "volumeName") != "" || addonkit.Deleting(object) ||
			addon.Find(volumes, "PersistentVolume", claim{Object: object}.volumeName()) != nil
	})
	if err != nil || len(claims) == 0 {
		return c, err
	}
	classes, err := host.Kube.List(ctx, allClasses())
	for _, object := range claims {
		found := claim{object, addon.Find(classes, allClasses().Kind, object.String("spec", "storageClassName"))}
		if found.class.String("provisioner") == provisionerName && !found.hasPopulator() {
			c.waiting = append(c.waiting, found)
		}
	}
	return c, err
}
