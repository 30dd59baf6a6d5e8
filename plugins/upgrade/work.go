package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
)

// workDir is persistent.
const workDir = sdk.StateDir + "/upgrade"

// errRest ends the work, until the next order.
var errRest = errors.New("there is nothing to do")

// job is one step of the work, with its own copy of the record.
type job struct {
	upgrader
	host   *sdk.Host
	record record
	boot   boot
}

// work takes step after step. Each starts from the record and the boot loader's
// environment alone, so the next boot can take over from any instruction.
func (u upgrader) work(ctx context.Context, host *sdk.Host) error {
	for {
		step, interrupt := context.WithCancel(ctx)
		j, err := u.begin(step, host, interrupt)
		if err == nil {
			err = j.step(step)
		}
		interrupted := step.Err() != nil
		interrupt()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errRest):
			return nil
		case err != nil && !interrupted:
			u.mu.Lock()
			u.waiting = sentence(err) // until the host tries again
			u.mu.Unlock()
			return err
		}
	}
}

func (u upgrader) begin(ctx context.Context, host *sdk.Host, interrupt context.CancelFunc) (*job, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.interrupt, u.percent, u.waiting = interrupt, 0, ""
	r, err := load(ctx, host)
	return &job{upgrader: u, host: host, record: r}, err
}

func (j *job) step(ctx context.Context) (err error) {
	r := &j.record
	if j.boot, err = j.config.inspect(ctx, j.host); err != nil {
		return j.withoutSlots(ctx, err)
	}
	if j.boot.onTrial {
		return j.standTrial(ctx)
	}
	if err := j.tidy(); err != nil {
		return err
	}
	switch {
	case r.Order.Version == j.boot.release.Version && !r.in(upgrade.Idle, upgrade.Committed):
		return j.save(ctx, func(r *record) {
			r.goal = goal{Order: r.Order, Phase: upgrade.Committed}
			r.forgive()
		})
	case r.switching() && r.BootID == j.boot.id:
		return j.reboot(ctx)
	case r.switching():
		return j.learnVerdict(ctx)
	case r.lapsed(j.boot.id):
		return j.save(ctx, (*record).stageOnly)
	case r.Armed || r.Drained:
		return j.standDown(ctx)
	case !r.pending():
		return errRest
	case r.in(upgrade.Downloading):
		return j.download(ctx)
	case r.in(upgrade.Writing):
		return j.write(ctx)
	case r.Slot == j.boot.slot: // someone has switched the slots since
		return j.enter(ctx, upgrade.Downloading, "")
	}
	return j.drain(ctx)
}

// withoutSlots is the step on a device whose slots cannot be made out.
func (j *job) withoutSlots(ctx context.Context, cause error) error {
	switch r := &j.record; {
	case j.boot.onTrial:
		return errors.Join(cause, j.tellTimer(cause.Error()))
	case !r.pending():
		return errRest
	case r.in(upgrade.Downloading) && !r.Armed && !r.Drained:
		return j.refuse(ctx, cause)
	}
	j.report(ctx, 0, cause.Error())
	return cause
}

// tidy finishes what the steps before have left.
func (j *job) tidy() error {
	if j.boot.timed {
		if err := j.host.WriteFile(committedFile, nil, 0o600); err != nil {
			return err
		}
	}
	if j.record.in(upgrade.Downloading, upgrade.Writing) {
		return nil
	}
	return durable.Remove(j.host.Path(downloadFile))
}

// save fails if an order has come in since the step began.
func (j *job) save(ctx context.Context, edit func(*record)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	before := j.record.status().String()
	_, err := j.record.change(ctx, j.host, func(r *record) error {
		edit(r)
		return nil
	})
	if now := j.record.status().String(); err == nil && now != before {
		j.percent, j.waiting = 0, ""
		j.host.Log.Info("release " + now)
	}
	return err
}

func (j *job) enter(ctx context.Context, phase upgrade.Phase, reason string) error {
	return j.save(ctx, func(r *record) { r.enter(phase, reason) })
}

func (j *job) refuse(ctx context.Context, cause error) error {
	return j.enter(ctx, upgrade.Refused, sentence(cause))
}

// report shows how the step is getting on, in both statuses.
func (j *job) report(ctx context.Context, percent int, waiting string) {
	j.mu.Lock()
	if ctx.Err() == nil {
		j.percent, j.waiting = percent, waiting
	}
	j.mu.Unlock()
	status := j.record.status()
	text := fmt.Sprintf("release %s, which is in the phase %s", status.Version, status.Phase)
	if reason := status.Reason + waiting; reason != "" {
		text += ": " + reason
	}
	_ = j.host.Progress.Report(ctx, text, fmt.Sprint(status.Phase, " ", percent, "%")) // the work matters more
}

// sentence fits an error on a line of a status.
func sentence(err error) string {
	return fmt.Sprintf("%.1000s", strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// pace is the growing pause between tries. It never makes someone who has
// mended the cause wait long.
type pace struct{ last time.Duration }

func (p *pace) wait(ctx context.Context) error {
	p.last = min(max(p.last*3/2, 250*time.Millisecond), 30*time.Second)
	return sleep(ctx, p.last)
}

// meter counts the bytes that pass, and fails once the step is over.
type meter struct {
	stopped     func() error
	show        func(percent int)
	done, total int64
	shown       int
}

func (j *job) meter(ctx context.Context, done, total int64) *meter {
	return &meter{stopped: ctx.Err, show: func(percent int) { j.report(ctx, percent, "") }, done: done, total: total, shown: -1}
}

func (m *meter) Write(data []byte) (int, error) {
	if m.done += int64(len(data)); m.percent() != m.shown {
		m.shown = m.percent()
		m.show(m.shown)
	}
	return len(data), m.stopped()
}

func (m *meter) percent() int { return int(m.done * 100 / max(1, m.total)) }
