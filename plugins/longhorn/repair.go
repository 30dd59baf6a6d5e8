package longhorn

import (
	"context"
	"fmt"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

func (i *install) apply(ctx context.Context, host *sdk.Host) error {
	if err := cancelUninstall(ctx, host); err != nil {
		return fmt.Errorf("cancel the unfinished removal: %w", err)
	}
	if err := i.checkUpgrade(ctx, host); err != nil {
		return err
	}
	return addonkit.FixAll(ctx, host, i.repairs)
}

// repairs finds what Longhorn will not fix by itself. It looks at every node, since one node applies for all.
func (i *install) repairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	// Without a manager its webhook refuses writes, and a repair that failed
	// would keep the objects that bring the manager back from being applied.
	manager, err := host.Kube.Check(ctx, sdk.Condition{Object: managerRef()})
	if err != nil || !manager.Ready {
		i.engines.forget()
		return nil, err
	}
	p, err := i.readPlacement(ctx, host)
	if err != nil {
		return nil, err
	}
	return addonkit.FindRepairs(ctx, host, diskRepairs, p.repairs, i.files.repairs, i.engines.repairs)
}
