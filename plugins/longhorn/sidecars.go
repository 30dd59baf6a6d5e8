package longhorn

import (
	"context"
	"strconv"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

func sidecars() []string { return []string{"attacher", "provisioner", "resizer", "snapshotter"} }

func sidecarRef(sidecar string) sdk.Ref { return sdk.DeploymentReady(namespace, "csi-"+sidecar).Object }

// sidecarCountVariable is the driver deployer's.
func sidecarCountVariable(sidecar string) string {
	return "CSI_" + strings.ToUpper(sidecar) + "_REPLICA_COUNT"
}

// sidecarCounts scales the CSI sidecars. Before 1.12 the driver deployer reads
// its counts only when it makes them anew, for another release.
func sidecarCounts(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	deployer, err := addon.Lookup(ctx, host, sdk.DeploymentReady(namespace, deployerName).Object)
	if err != nil {
		return nil, err
	}
	var repairs []addonkit.Repair
	for _, sidecar := range sidecars() {
		live, err := addon.Lookup(ctx, host, sidecarRef(sidecar))
		if err != nil {
			return nil, err
		}
		want, unset := strconv.ParseInt(addon.Env(deployer, sidecarCountVariable(sidecar)), 10, 64)
		if live != nil && unset == nil && live.Int("spec", "replicas") != want {
			change := sdk.Object{"spec": sdk.Object{"replicas": want}}
			repairs = append(repairs,
				addonkit.PatchRepair(host, live.Ref(), change, "%s should have %d replicas", live.Ref(), want))
		}
	}
	return repairs, nil
}
