package daemon

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
)

const (
	// reportGap coalesces changes for those who follow the status.
	reportGap = 25 * time.Millisecond
	// watchPeriod moves progress bars and clocks, which announce no change.
	watchPeriod = 500 * time.Millisecond
)

// standing reports the components, and returns a channel that closes when one changes.
func (d *daemon) standing() (*view, report.Device, <-chan struct{}) {
	d.publishing.RLock()
	v := d.view.Load()
	statuses, changed := d.scheduler.Statuses()
	d.publishing.RUnlock()
	device := report.Device{
		Release: release.Version(), BootID: d.bootID, PID: os.Getpid(), Now: d.seconds(time.Now()),
		Fault: v.fault, Warnings: slices.Concat(v.warnings, d.state.Damage(), d.cluster.Warnings(), d.downtime.Warnings(), d.courier.warnings()),
		Components: []report.Component{}, Plugins: []report.Plugin{},
	}
	if v.Snapshot != nil {
		device.Components = report.Graph(v.Graph)
	}
	for i := range device.Components {
		c := &device.Components[i]
		if d.fillIn(c, statuses[c.Name]); v.holds[c.Name].Kind == removing {
			c.Edges = nil // a removal runs against the edges
			for _, name := range c.BlockedBy {
				c.Edges = append(c.Edges, report.Edge{On: name, Reason: "its removal waits for " + name, OrderOnly: true})
			}
		}
		if c.State == scheduler.Retrying {
			if contributors := v.Graph.Contributors(v.Graph.Node(c.Name)); len(contributors) > 0 {
				c.Message += " (it has settings from " + strings.Join(contributors, ", ") + ")"
			}
		}
	}
	if v.fallback != nil {
		device.Components = append(device.Components, v.fallback.missing...)
	}
	store := statuses[payloadImagesTask]
	if device.Warnings = append(device.Warnings, store.Warnings...); store.Failure != "" {
		device.Warnings = append(device.Warnings, store.Failure)
	}
	device.Conclude()
	return v, device, changed
}

func (d *daemon) fillIn(c *report.Component, s scheduler.Status) {
	if c.State != "" {
		return // the graph has settled it
	}
	c.State, c.Message, c.Progress, c.BlockedBy, c.Warnings = s.State, s.Message, s.Progress, s.BlockedBy, s.Warnings
	c.LastFailure, c.Failures, c.RetryAt = s.Failure, s.Failures, d.seconds(s.RetryAt)
	c.Since, c.StartedAt, c.AppliedAt, c.ReadyAt = d.seconds(s.Since), d.seconds(s.Started), d.seconds(s.Applied), d.seconds(s.FirstReady)
	c.Version = d.scheduler.Outputs(context.Background(), c.Name)[sdk.OutputVersion]
	if c.State == "" {
		c.State = scheduler.Blocked
	}
}

func (d *daemon) seconds(moment time.Time) float64 {
	if moment.IsZero() {
		return 0
	}
	return float64(moment.Sub(d.began).Milliseconds()) / 1000
}

// status adds to the standing what costs a look at processes and imports.
func (d *daemon) status(ctx context.Context) (report.Device, <-chan struct{}) {
	v, device, changed := d.standing()
	if all := d.boots.All(); len(all) > 1 {
		device.LastBoot = all[len(all)-2].Ended
	}
	if v.Snapshot == nil {
		return device, changed
	}
	device.Node = facts{d}.outputs(ctx, v, sdk.Identity)[sdk.OutputNodeName]
	for _, name := range slices.Sorted(maps.Keys(v.Plugins)) {
		plugin := report.Plugin{Name: name, Fault: v.Plugins[name].Fault}
		if process := v.Plugins[name].Process; process != nil {
			s := process.Status()
			plugin = report.Plugin{
				Name: name, Version: s.Version, Protocol: s.Protocol, SHA256: s.SHA256, PID: s.PID,
				Memory: s.Memory, Restarts: s.Restarts, Running: s.Running, Fault: s.Fault,
			}
			if s.Flooded {
				device.Warnings = append(device.Warnings, "plugin "+name+" prints too much: lines are dropped, and its own calls may wait on its output")
			}
		}
		device.Plugins = append(device.Plugins, plugin)
	}
	for _, i := range v.images.Imports() {
		device.Imports = append(device.Imports, report.Import(i))
	}
	return device, changed
}

func (d *daemon) watchStatus(ctx context.Context, _ control.None, send func(report.Device) error) error {
	for ctx.Err() == nil {
		device, changed := d.status(ctx)
		if err := send(device); err != nil {
			return err
		}
		time.Sleep(reportGap)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(watchPeriod):
		}
	}
	return nil
}

// announce keeps the init system's status text true, and notes readiness.
func (d *daemon) announce(ctx context.Context) {
	replaced := make(chan struct{}, 1)
	defer d.viewChanges.Subscribe(struct{}{}, func() {
		select {
		case replaced <- struct{}{}:
		default:
		}
	})()
	var last report.Device
	var saved *config.Config
	for ctx.Err() == nil {
		v, device, changed := d.standing()
		if device.Ready && v.fallback == nil && !v.unproven && v.Config != saved {
			// The older release may not be able to read the config of one on trial.
			if onTrial, err := sdk.OnTrial(ctx, facts{d}); !onTrial && err == nil {
				saved = v.Config
				d.saveLastGood(ctx, saved)
			}
		}
		if device.Summary != last.Summary {
			d.Notifier.Status(device.Summary)
			d.verdicts.Changed(struct{}{})
		}
		if device.Ready && !last.Ready {
			d.noteReady(ctx)
		}
		last = report.Device{Ready: device.Ready, Summary: device.Summary}
		select {
		case <-ctx.Done():
		case <-replaced:
		case <-changed:
			time.Sleep(4 * reportGap)
		}
	}
}

func (d *daemon) noteReady(ctx context.Context) {
	d.Log.Info("the device is ready", "after", time.Since(d.began).Round(time.Millisecond))
	var uptime unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	if err == nil {
		err = d.boots.Ready(ctx, time.Duration(uptime.Nano()))
	}
	if err != nil {
		d.Log.Warn("cannot record that this boot got ready", "cause", err)
	}
}
