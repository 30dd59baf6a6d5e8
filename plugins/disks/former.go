package disks

import (
	"context"
	"maps"
	"slices"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

// planFormer keeps mounting the disks whose tables are gone, for as long as they are plugged in. Their volumes may
// still be in use, and a factory reset can erase only what is mounted.
func (m manager) planFormer(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	all, err := readRecords(ctx, host)
	former := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(disk string) bool {
		_, configured := m.Data[disk]
		return configured
	})
	if err != nil || len(former) == 0 {
		return plan.Done(), err
	}
	if err := watch(ctx, host); err != nil {
		return plan.Step{}, err
	}
	v, err := readView(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	status := sdk.Ready()
	for _, disk := range former {
		step, err := m.planOneFormer(ctx, host, v, disk)
		if err != nil || step.Do != nil {
			return step, err
		}
		status = sdk.All(status, step.Status)
	}
	return plan.Report(status), nil
}

func (m manager) planOneFormer(ctx context.Context, host *sdk.Host, v view, disk string) (plan.Step, error) {
	if mount, mounted := v.mountOf(disk); mounted {
		return m.planMounted(host, v, disk, mount), nil
	}
	s, err := m.survey(ctx, host, v)
	own := s.own(disk)
	if err != nil || len(own) != 1 || s.isNamedForWiping(own[0]) || s.whyUnmountable(ctx, disk, own[0]) != "" {
		return plan.Done(), err
	}
	return plan.Fix(func() error { return m.mount(ctx, s, disk, own[0]) },
		"the former data disk %s is not mounted at %s", disk, datadisk.MountPoint(disk)), nil
}
