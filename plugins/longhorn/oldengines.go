package longhorn

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// oldEngines returns the EngineImages of releases before the default's. Any other is the user's.
func oldEngines(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	current, err := defaultEngineImage(ctx, host)
	if current == nil {
		return nil, err
	}
	engines, err := host.Kube.List(ctx, all("EngineImage"))
	return slices.DeleteFunc(engines, func(engine sdk.Object) bool {
		version := engineVersion(engine)
		return version.IsZero() || version.Compare(engineVersion(current)) >= 0 || addonkit.Deleting(engine)
	}), err
}

// engineVersion is zero if the version is unknown.
func engineVersion(engine sdk.Object) addon.Version {
	version, err := addon.ParseVersion(engine.String("status", "version"))
	if err != nil {
		_, tag := addon.SplitImage(engine.String("spec", "image"))
		version, _ = addon.ParseVersion(tag)
	}
	return version
}

// unusedEngines deletes old engine images at once. Longhorn would wait an hour by
// the wall clock, and meanwhile run them on nodes whose OS image lacks them.
func unusedEngines(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	engines, err := oldEngines(ctx, host)
	var repairs []addonkit.Repair
	for _, engine := range engines {
		if engine.Int("status", "refCount") == 0 && engine.String("status", "noRefSince") != "" {
			repairs = append(repairs, addonkit.DeleteRepair(host, engine.Ref(),
				"the old engine image %s is deployed, but no volume uses it any more", engine.String("spec", "image")))
		}
	}
	return repairs, err
}

// checkOldEngines names the volumes that keep an old engine image deployed.
func checkOldEngines(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	engines, err := oldEngines(ctx, host)
	if len(engines) == 0 {
		return sdk.Ready(), err
	}
	volumes, err := host.Kube.List(ctx, all("Volume"))
	status := sdk.Ready()
	for _, engine := range engines {
		var users []string
		for _, volume := range volumes {
			if volume.String("status", "currentImage") == engine.String("spec", "image") {
				users = append(users, volumeName(volume))
			}
		}
		if len(users) > 0 {
			status = status.WithWarning("volume %s still runs the old engine image %s; "+
				"Longhorn upgrades a volume while it is healthy or detached",
				kubeobject.Enumerate(users), engine.String("spec", "image"))
		}
	}
	return status, err
}
