package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

// coordinator is shared by the calls that take requests and the Apply that carries
// them out. It outlives a change of config.
type coordinator struct {
	// mu is held for each change of the upgrade state, and guards the next three fields.
	mu sync.Mutex
	// interrupt ends the step in progress, whose copy of the state is out of date.
	interrupt context.CancelFunc
	// percent and waiting are that step's progress, which is not worth a write to flash.
	percent int
	waiting string

	// Only Apply uses the rest, so they need no lock.

	// rebooting means that the init system has been told to reboot.
	rebooting bool
	// unwritable means that the last write of the boot order failed.
	unwritable bool
}

// update changes the upgrade state for a request, and interrupts the step in progress.
func (c *coordinator) update(ctx context.Context, host *sdk.Host, edit func(*state) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, err := loadState(ctx, host)
	if err != nil {
		return err
	}
	changed, err := s.change(ctx, host, edit)
	if changed && c.interrupt != nil {
		c.interrupt()
		c.percent, c.waiting = 0, ""
	}
	return err
}

func running(host *sdk.Host) (upgrade.Release, error) {
	return upgrade.ReadRelease(host.Path(upgrade.ReleaseFile))
}

func (u upgrader) Start(ctx context.Context, host *sdk.Host, request upgrade.Request) error {
	return u.update(ctx, host, func(s *state) error { return u.accept(ctx, host, s, upgrade.Order{Request: request}) })
}

func (u upgrader) Install(ctx context.Context, host *sdk.Host, request upgrade.Order) error {
	from, disconnect, err := u.config.openSource(ctx, host, request)
	if err != nil {
		return err
	}
	defer disconnect()
	head, _, err := readHead(ctx, from)
	if err != nil {
		return err
	}
	request.Version = head.Manifest.Version
	return u.update(ctx, host, func(s *state) error {
		if s.in(upgrade.Refused) {
			s.goal = goal{Phase: upgrade.Idle}
		} else if s.preparing() && s.Request.Version == request.Version {
			request.Retry = cmp.Or(request.Retry, s.Request.Retry) // it has been asked for already
		}
		return u.accept(ctx, host, s, request)
	})
}

func (u upgrader) accept(ctx context.Context, host *sdk.Host, s *state, request upgrade.Order) error {
	release, err := running(host)
	if err != nil {
		return err
	}
	s.dropIfReplaced(release)
	thisBoot, _ := bootID(host) // Apply reports a failure
	switch {
	case s.switching() && request.Version == s.Request.Version:
		return nil
	case s.switching():
		return fmt.Errorf("release %s is about to be tried, or on trial: wait until it is committed or has fallen back",
			s.Request.Version)
	case sameRelease(request, s.Request):
		if s.Request, s.RequestedIn, s.Paused = request, thisBoot, false; request.StageOnly {
			s.stageOnly()
		}
		return nil
	}
	// Apply reports any other trouble, in the status.
	if b, _ := u.config.inspect(ctx, host); b.onTrial {
		return fmt.Errorf(`the running slot %s is on trial: wait until the device is ready; "keelson why" says what it lacks`,
			b.slot)
	}
	trials := 0
	if request.Version == s.Request.Version && request.Retry == s.Request.Retry {
		trials = s.Trials // a catalog may give another URL after each boot
	}
	s.goal = goal{Request: request, RequestedIn: thisBoot, Phase: upgrade.Downloading, Trials: trials}
	if failure, failed := s.failure(request.Version); request.Version == release.Version {
		s.enter(upgrade.Committed, "")
	} else if failed && (request.Retry == "" || request.Retry == failure.Retry) {
		s.enter(upgrade.FellBack, failure.Reason)
	}
	return nil
}

func sameRelease(a, b upgrade.Order) bool {
	return a.Version == b.Version && a.URL == b.URL && a.File == b.File &&
		a.SHA256 == b.SHA256 && a.Signature == b.Signature && a.Retry == b.Retry
}

func (u upgrader) Pause(ctx context.Context, host *sdk.Host) error {
	return u.update(ctx, host, func(s *state) error {
		s.Paused = s.preparing()
		return nil
	})
}

func (u upgrader) Cancel(ctx context.Context, host *sdk.Host) error {
	return u.update(ctx, host, func(s *state) error {
		if s.switching() {
			return nil
		}
		s.goal = goal{Phase: upgrade.Idle}
		return removeDownloads(host, s)
	})
}

func (u upgrader) Status(ctx context.Context, host *sdk.Host) (upgrade.Status, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	s, loading := loadState(ctx, host)
	release, err := running(host)
	if err = cmp.Or(loading, err); err != nil {
		return upgrade.Status{}, err
	}
	s.dropIfReplaced(release)
	status := s.status()
	status.Running, status.Progress, status.Reason = release.Version, u.percent, cmp.Or(status.Reason, u.waiting)
	return status, nil
}
