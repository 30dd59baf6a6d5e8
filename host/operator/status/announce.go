package status

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler/running"
)

// announceGap coalesces the changes of a boot.
const announceGap = 100 * time.Millisecond

// Observe has a function called, from one goroutine, whenever the status may have changed.
// It may only be called before the host starts.
func (r *Reporter) Observe(observer func(context.Context, *running.View, report.Device)) {
	r.observers = append(r.observers, observer)
}

// NoteRead has the caller called again when the device's summary changes.
func (r *Reporter) NoteRead(ctx context.Context) { r.summaries.Note(ctx, struct{}{}) }

// announce keeps the init system's status text true, and records when the device got ready.
func (r *Reporter) announce(ctx context.Context) {
	replaced := make(chan struct{}, 1)
	defer r.Running.Subscribe(func() {
		select {
		case replaced <- struct{}{}:
		default:
		}
	})()
	summary, ready := "", false
	for ctx.Err() == nil {
		v, device, changed := r.brief()
		for _, observe := range r.observers {
			observe(ctx, v, device)
		}
		if device.Summary != summary {
			r.Notify(device.Summary)
			r.summaries.Changed(struct{}{})
		}
		if device.Ready && !ready {
			r.recordReady(ctx)
		}
		summary, ready = device.Summary, device.Ready
		select {
		case <-ctx.Done():
		case <-replaced:
		case <-changed:
			time.Sleep(announceGap)
		}
	}
}

func (r *Reporter) recordReady(ctx context.Context) {
	r.Log.Info("the device is ready", "after", time.Since(r.Began).Round(time.Millisecond))
	var uptime unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	if err == nil {
		err = r.Boots.Ready(ctx, time.Duration(uptime.Nano()))
	}
	if err != nil {
		r.Log.Warn("cannot record that this boot got ready", "cause", err)
	}
}
