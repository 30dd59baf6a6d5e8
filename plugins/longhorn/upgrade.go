package longhorn

import (
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// checkUpgrade refuses an upgrade that Longhorn's own rules forbid.
func (i *install) checkUpgrade(ctx context.Context, host *sdk.Host) error {
	if _, err := i.release.GateOperator(ctx, host, managerRef(), own("Setting", versionSetting), "value"); err != nil {
		return err
	}
	// An upgrade that has begun is finished, whatever becomes of the volumes.
	installed, err := addon.Installed(ctx, host, managerRef())
	if err != nil || installed.IsZero() || installed == i.release.Version {
		return err
	}
	volumes, err := host.Kube.List(ctx, all("Volume"))
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if obstacle := upgradeObstacle(volume); obstacle != "" {
			return fmt.Errorf("the upgrade from %s to %s cannot begin while volume %s %s",
				installed, i.release.Version, volumeName(volume), obstacle)
		}
	}
	images, err := host.Kube.List(ctx, all("BackingImage"))
	for _, image := range images {
		if failedEverywhere(image) {
			return fmt.Errorf("the upgrade from %s to %s cannot begin while backing image %s has failed; "+
				"upload it again or delete it", installed, i.release.Version, image.Ref().Name)
		}
	}
	return err
}

func failedEverywhere(backingImage sdk.Object) bool {
	copies := backingImage.Object("status", "diskFileStatusMap")
	for disk := range copies {
		if !strings.HasPrefix(copies.String(disk, "state"), "failed") {
			return false
		}
	}
	return len(copies) > 0
}

func upgradeObstacle(volume sdk.Object) string {
	switch {
	case volume.String("status", "robustness") == "faulted":
		return "is faulted; salvage or delete it"
	case volume.String("spec", "dataEngine") == "v2" && volume.String("status", "state") != "detached":
		return "is attached with the V2 data engine; stop its workload"
	}
	return ""
}

// volumeName adds the claim, which is what people know a volume by.
func volumeName(volume sdk.Object) string {
	claim := volume.Object("status", "kubernetesStatus")
	if claim.String("pvcName") == "" {
		return volume.Ref().Name
	}
	return fmt.Sprintf("%s (claim %s/%s)", volume.Ref().Name, claim.String("namespace"), claim.String("pvcName"))
}
