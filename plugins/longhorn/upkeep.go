package longhorn

import (
	"context"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

// upkeep is the work that follows a site's changes. Volumes attach without it,
// so it is a best-effort component, whose failures block nothing.
func (c config) upkeep() sdk.Component {
	return sdk.Component{
		Name: name + "-upkeep", Needs: []string{name}, Scope: sdk.ClusterScope, Roles: []sdk.Role{sdk.ControlPlane},
		BestEffort: true,
		Apply: func(ctx context.Context, host *sdk.Host) error {
			return addonkit.FixAll(ctx, host, c.upkeepRepairs)
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if differs, err := sdk.Differs(ctx, host.Facts); differs || err != nil {
				return sdk.Ready(), err // a repair would impose this node's config on the cluster
			}
			repairs, err := c.upkeepRepairs(ctx, host)
			if err != nil {
				return sdk.Status{}, err
			}
			old, err := checkOldEngines(ctx, host)
			return sdk.All(addonkit.Drift(repairs), old), err
		},
	}
}

func (c config) upkeepRepairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	return addonkit.FindRepairs(ctx, host, managerDrainRepairs, c.replicaCounts, c.witnesses, sidecarCounts, unusedEngines)
}
