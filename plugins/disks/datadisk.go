package disks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

// dataDisk is one name of the config.
type dataDisk struct {
	manager
	name string
}

func (d dataDisk) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if err := watch(ctx, host); err != nil {
		return plan.Step{}, err
	}
	v, err := readView(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	r, known := v.records[d.name]
	mount, mounted := v.mountOf(d.name)
	if mounted && known {
		step, wipe := d.planMounted(host, v, d.name, mount), d.Data[d.name].Wipe
		if !step.Status.Ready || r.hasSpent(wipe) {
			return step, nil
		}
		return plan.Fix(func() error { return v.records.save(ctx, host, d.name, r.spend(wipe)) },
			"the data disk %s works, so wipe = %q has yet to be put out of use", d.name, wipe), nil
	}
	if !mounted && !d.kernel.isLocked(host.Path(datadisk.MountPoint(d.name))) {
		return plan.Fix(func() error { return d.lockMountPoint(host, d.name) },
			"%s can be written to without its disk", datadisk.MountPoint(d.name)), nil
	}
	s, err := d.survey(ctx, host, v)
	if err != nil {
		return plan.Step{}, err
	}
	switch own := s.own(d.name); {
	case mounted && !slices.ContainsFunc(own, func(found drive) bool { return found.mountedAs == d.name }):
		return awaitUnmount(mount), nil
	case len(own) > 1:
		return plan.Report(sdk.Waiting("%s", ambiguous(own, "marked as the data disk "+d.name))), nil
	case len(own) == 1:
		return d.planOwn(ctx, s, own[0])
	}
	return d.planNew(ctx, s)
}

// planOwn leads from the name's own filesystem to its mount.
func (d dataDisk) planOwn(ctx context.Context, s survey, own drive) (plan.Step, error) {
	id := s.id(own, d.name)
	if d.Data[d.name].Wipe == id && own.mountedAs == "" {
		return d.planWipe(ctx, s, own)
	}
	if _, known := s.records[d.name]; !known {
		return plan.Fix(func() error { return d.record(ctx, s, own, own.uuid()) },
			"%s was made as the data disk %s, and is not yet known as that", own, d.name), nil
	}
	if why := s.whyUnmountable(ctx, d.name, own); why != "" {
		return plan.Report(sdk.Waiting("%s; wipe = %q would erase and use it", why, id)), nil
	}
	return plan.Fix(func() error {
		err := d.mount(ctx, s, d.name, own)
		if errors.Is(err, errDamaged) {
			return sdk.Permanent(fmt.Errorf(`%w: run "e2fsck %s", or erase it with wipe = %q`, err, own.filesystem(), id))
		}
		return err
	}, "the data disk %s is not mounted", d.name), nil
}

// planNew finds a drive to format.
func (d dataDisk) planNew(ctx context.Context, s survey) (plan.Step, error) {
	if unfinished := s.unfinished(d.name); len(unfinished) > 0 {
		return d.format(ctx, s, unfinished[0], "was cut off while being formatted"), nil
	}
	named := s.toWipe(d.name)
	if len(named) > 1 && slices.ContainsFunc(named, func(found drive) bool { return !found.isBlank() }) {
		return plan.Report(sdk.Waiting("%s", ambiguous(named, "what wipe names"))), nil
	} else if len(named) > 0 {
		return d.planWipe(ctx, s, named[0])
	}
	if blank, found := s.blankFor(d.name); found {
		return d.format(ctx, s, blank, "is blank"), nil
	}
	return plan.Report(sdk.Waiting("%s", s.awaited(d.name))), nil
}

// planWipe is ready during a trial, which could otherwise never end.
func (d dataDisk) planWipe(ctx context.Context, s survey, doomed drive) (plan.Step, error) {
	if trying, err := sdk.OnTrial(ctx, s.host.Facts); err != nil || (trying && !doomed.isBlank()) {
		return plan.Report(sdk.Ready().WithWarning("%s is not wiped until this release is committed", doomed)), err
	}
	return d.format(ctx, s, doomed, "is named for wiping"), nil
}

func (d dataDisk) format(ctx context.Context, s survey, target drive, why string) plan.Step {
	return plan.Fix(func() error {
		if target.mountedAs != "" {
			if err := d.kernel.unmount(s.host.Path(datadisk.MountPoint(target.mountedAs))); err != nil {
				return err
			}
		}
		return target.format(ctx, s, d.name, func(uuid string) error { return d.record(ctx, s, target, uuid) })
	}, "%s %s, and has yet to become the data disk %s", target, why, d.name)
}

// record gives a drive to the name, and takes it from any that had it before.
func (d dataDisk) record(ctx context.Context, s survey, target drive, uuid string) error {
	r := s.records[d.name].spend(d.Data[d.name].Wipe)
	r.UUID, r.Identity = uuid, target.identity()
	maps.DeleteFunc(s.records, func(_ string, other record) bool { return other.UUID == target.uuid() })
	return s.records.save(ctx, s.host, d.name, r)
}
