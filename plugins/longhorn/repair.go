package longhorn

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// repair is something that Longhorn will not mend by itself. Check reports it
// and Apply carries it out. Each covers every node, since one node applies for all.
type repair struct {
	fault string
	mend  func(ctx context.Context) error
}

func patchRepair(host *sdk.Host, ref sdk.Ref, change sdk.Object, fault string, args ...any) repair {
	return repair{
		fault: fmt.Sprintf(fault, args...),
		mend:  func(ctx context.Context) error { return mergePatch(ctx, host, ref, change) },
	}
}

func deleteRepair(host *sdk.Host, ref sdk.Ref, fault string) repair {
	return repair{fault: fault, mend: func(ctx context.Context) error { return host.Kube.Delete(ctx, ref, sdk.DeleteOptions{}) }}
}

// mark is the value that sets or removes an annotation in a merge patch.
func mark(set bool) any {
	if set {
		return "true"
	}
	return nil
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
	return mendAll(ctx, host, repairs)
}

// mendAll goes on after a failure, so that one volume cannot hold up the others.
func mendAll(ctx context.Context, host *sdk.Host, repairs []repair) error {
	var failures []error
	for _, r := range repairs {
		host.Log.Info("repairing", "fault", r.fault)
		if err := r.mend(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s, and cannot be mended: %w", r.fault, err))
		}
	}
	return errors.Join(failures...)
}

func drift(repairs []repair) sdk.Status {
	var statuses []sdk.Status
	for _, r := range repairs {
		statuses = append(statuses, sdk.Drifted("%s", r.fault))
	}
	return sdk.All(statuses...)
}

func (i *install) repairs(ctx context.Context, host *sdk.Host) ([]repair, error) {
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
	return findRepairs(ctx, host, diskRepairs, p.repairs, i.files.repairs, i.engines.repairs)
}

func findRepairs(ctx context.Context, host *sdk.Host, finders ...func(context.Context, *sdk.Host) ([]repair, error)) ([]repair, error) {
	var repairs []repair
	for _, find := range finders {
		found, err := find(ctx, host)
		if err != nil {
			return nil, err
		}
		repairs = append(repairs, found...)
	}
	return repairs, nil
}
