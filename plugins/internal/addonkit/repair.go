package addonkit

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// Repair is a problem that a component has found, and the way to fix it. Check and Apply look for repairs with
// the same code, so they cannot disagree: Check reports them with [Drift], and Apply runs them with [FixAll].
type Repair struct {
	// Problem is a sentence for the component's status.
	Problem string
	Fix     func(ctx context.Context) error
}

// PatchRepair fixes a problem with a merge patch.
func PatchRepair(host *sdk.Host, ref sdk.Ref, change sdk.Object, problem string, args ...any) Repair {
	return Repair{
		Problem: fmt.Sprintf(problem, args...),
		Fix:     func(ctx context.Context) error { return host.MergePatch(ctx, ref, change) },
	}
}

// DeleteRepair fixes a problem by deleting an object.
func DeleteRepair(host *sdk.Host, ref sdk.Ref, problem string, args ...any) Repair {
	return Repair{
		Problem: fmt.Sprintf(problem, args...),
		Fix:     func(ctx context.Context) error { return host.Kube.Delete(ctx, ref, sdk.DeleteOptions{}) },
	}
}

// Finder looks for repairs, and changes nothing.
type Finder func(context.Context, *sdk.Host) ([]Repair, error)

// FindRepairs calls the finders in order, and stops at the first error.
func FindRepairs(ctx context.Context, host *sdk.Host, finders ...Finder) ([]Repair, error) {
	var repairs []Repair
	for _, find := range finders {
		found, err := find(ctx, host)
		if err != nil {
			return nil, err
		}
		repairs = append(repairs, found...)
	}
	return repairs, nil
}

// Drift is ready if there is nothing to repair.
func Drift(repairs []Repair) sdk.Status {
	var statuses []sdk.Status
	for _, r := range repairs {
		statuses = append(statuses, sdk.Drifted("%s", r.Problem))
	}
	return sdk.All(statuses...)
}

// FixAll runs the repairs that find returns. It goes on after a failure, so that one cannot block the others.
func FixAll(ctx context.Context, host *sdk.Host, find Finder) error {
	repairs, err := find(ctx, host)
	if err != nil {
		return err
	}
	var failures []error
	for _, r := range repairs {
		host.Log.Info("repairing", "problem", r.Problem)
		if err := r.Fix(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s, and the repair failed: %w", r.Problem, err))
		}
	}
	return errors.Join(failures...)
}
