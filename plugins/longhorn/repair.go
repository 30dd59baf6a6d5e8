package longhorn

import (
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// repair is something that Longhorn will not mend by itself. Check reports it
// and Apply carries it out. Each covers every node, since one node applies for all.
type repair struct {
	fault string
	mend  func(ctx context.Context) error
}

func (i *install) apply(ctx context.Context, host *sdk.Host) error {
	if err := callOff(ctx, host); err != nil {
		return fmt.Errorf("call off the removal: %w", err)
	}
	if err := i.gate(ctx, host); err != nil {
		return err
	}
	repairs, err := i.repairs(ctx, host)
	if err != nil {
		return err
	}
	for _, r := range repairs {
		host.Log.Info("repairing", "fault", r.fault)
		if err := r.mend(ctx); err != nil {
			return fmt.Errorf("%s, and cannot be mended: %w", r.fault, err)
		}
	}
	return nil
}

func (i *install) repairs(ctx context.Context, host *sdk.Host) ([]repair, error) {
	// Without a manager its webhook refuses writes, and a repair that failed
	// would keep the objects that bring the manager back from being applied.
	manager, err := host.Kube.Check(ctx, sdk.Condition{Object: managerRef()})
	if err != nil || !manager.Ready {
		i.engines.forget()
		return nil, err
	}
	var repairs []repair
	for _, find := range []func(context.Context, *sdk.Host) ([]repair, error){missingDisks, i.files.repairs, i.engines.repairs} {
		found, err := find(ctx, host)
		if err != nil {
			return nil, err
		}
		repairs = append(repairs, found...)
	}
	return repairs, nil
}
