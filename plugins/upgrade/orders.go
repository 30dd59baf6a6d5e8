package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
)

// desk is where orders meet the work. It outlives a change of config.
type desk struct {
	// mu is held for each change of the record, and guards the rest.
	mu sync.Mutex
	// interrupt ends the step in progress, whose copy of the record is out of date.
	interrupt context.CancelFunc
	// percent and waiting are that step's news, which is not worth a write to flash.
	percent int
	waiting string

	// rebooting is the work's own, and means that the init system has been told.
	rebooting bool
	// unwritable is too, and means that the last write of the boot order failed.
	unwritable bool
}

func (d *desk) amend(ctx context.Context, host *sdk.Host, edit func(*record) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, err := load(ctx, host)
	if err != nil {
		return err
	}
	changed, err := r.change(ctx, host, edit)
	if changed && d.interrupt != nil {
		d.interrupt()
		d.percent, d.waiting = 0, ""
	}
	return err
}

func running(host *sdk.Host) (upgrade.Release, error) {
	return upgrade.ReadRelease(host.Path(upgrade.ReleaseFile))
}

func (u upgrader) Start(ctx context.Context, host *sdk.Host, request upgrade.Request) error {
	return u.amend(ctx, host, func(r *record) error { return u.accept(ctx, host, r, upgrade.Order{Request: request}) })
}

func (u upgrader) Install(ctx context.Context, host *sdk.Host, order upgrade.Order) error {
	from, err := newSource(ctx, host, order)
	if err != nil {
		return err
	}
	head, _, err := readHead(ctx, from)
	if err != nil {
		return err
	}
	order.Version = head.Manifest.Version
	return u.amend(ctx, host, func(r *record) error {
		if r.in(upgrade.Refused) {
			r.goal = goal{Phase: upgrade.Idle}
		} else if r.preparing() && r.Order.Version == order.Version {
			order.Retry = cmp.Or(order.Retry, r.Order.Retry) // it has been asked for already
		}
		return u.accept(ctx, host, r, order)
	})
}

func (u upgrader) accept(ctx context.Context, host *sdk.Host, r *record, order upgrade.Order) error {
	release, err := running(host)
	if err != nil {
		return err
	}
	r.face(release)
	thisBoot, _ := bootID(host) // the work reports it
	switch {
	case r.switching() && order.Version == r.Order.Version:
		return nil
	case r.switching():
		return fmt.Errorf("release %s is about to be tried, or on trial: wait until it is committed or has fallen back", r.Order.Version)
	case sameRelease(order, r.Order):
		if r.Order, r.OrderedIn, r.Paused = order, thisBoot, false; order.StageOnly {
			r.stageOnly()
		}
		return nil
	}
	// Other trouble is for the work to report, in the status.
	if b, _ := u.config.inspect(ctx, host); b.onTrial {
		return fmt.Errorf(`the running slot %s is on trial: wait until the device is ready; "keelson why" says what it lacks`, b.slot)
	}
	trials := 0
	if order.Version == r.Order.Version && order.Retry == r.Order.Retry {
		trials = r.Trials // a catalog may give another URL after each boot
	}
	r.goal = goal{Order: order, OrderedIn: thisBoot, Phase: upgrade.Downloading, Trials: trials}
	if failure, failed := r.failure(order.Version); order.Version == release.Version {
		r.enter(upgrade.Committed, "")
	} else if failed && (order.Retry == "" || order.Retry == failure.Retry) {
		r.enter(upgrade.FellBack, failure.Reason)
	}
	return nil
}

func sameRelease(a, b upgrade.Order) bool {
	return a.Version == b.Version && a.URL == b.URL && a.File == b.File && a.SHA256 == b.SHA256 && a.Signature == b.Signature && a.Retry == b.Retry
}

func (u upgrader) Pause(ctx context.Context, host *sdk.Host) error {
	return u.amend(ctx, host, func(r *record) error {
		r.Paused = r.preparing()
		return nil
	})
}

func (u upgrader) Cancel(ctx context.Context, host *sdk.Host) error {
	return u.amend(ctx, host, func(r *record) error {
		if r.switching() {
			return nil
		}
		r.goal = goal{Phase: upgrade.Idle}
		return durable.Remove(host.Path(downloadFile))
	})
}

func (u upgrader) Status(ctx context.Context, host *sdk.Host) (upgrade.Status, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	r, loading := load(ctx, host)
	release, err := running(host)
	if err = cmp.Or(loading, err); err != nil {
		return upgrade.Status{}, err
	}
	r.face(release)
	status := r.status()
	status.Running, status.Progress, status.Reason = release.Version, u.percent, cmp.Or(status.Reason, u.waiting)
	return status, nil
}
