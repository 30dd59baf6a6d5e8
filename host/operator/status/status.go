// Package status puts together what "keelson status" shows, and tells the init system of it.
package status

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
)

const (
	// watchGap coalesces changes for those who follow the status.
	watchGap = 25 * time.Millisecond
	// watchPeriod moves progress bars and clocks, which announce no change.
	watchPeriod = 500 * time.Millisecond
)

// Reporter builds the status from the scheduler and the features' warnings. It is safe for concurrent use.
type Reporter struct {
	feature.Env
	// Began is when the host started. The report's times count from it.
	Began time.Time
	Boots *boots.Log
	// Notify gives the init system its status text.
	Notify func(text string)

	registry  *feature.Registry
	observers []func(context.Context, *running.View, report.Device)
	summaries reads.Topics[struct{}]
	scrubber  atomic.Pointer[scrubber]
}

// Register serves the status, with the warnings of all features, on the control socket.
func (r *Reporter) Register(registry *feature.Registry) {
	r.registry = registry
	registry.Go(r.announce)
	control.Watch.Handle(registry.Control, r.watch)
	control.Status.Handle(registry.Control, func(ctx context.Context, _ control.None) (report.Device, error) {
		return r.Full(ctx), nil
	})
	control.Boots.Handle(registry.Control, func(context.Context, control.None) ([]boots.Boot, error) {
		return r.Boots.All(), nil
	})
}

// Brief reports the components and the warnings, with the view that they are of. It does no I/O.
func (r *Reporter) Brief() (*running.View, report.Device) {
	v, device, _ := r.brief()
	return v, device
}

// brief also returns a channel that closes when a component's status changes.
func (r *Reporter) brief() (*running.View, report.Device, <-chan struct{}) {
	v, statuses, changed := r.Running.Statuses()
	device := report.Device{
		Release: release.Version(), BootID: r.BootID, PID: os.Getpid(), Now: r.seconds(time.Now()),
		Fault: v.Fault, Warnings: slices.Clone(v.Warnings), Components: []report.Component{}, Plugins: []report.Plugin{},
	}
	for _, warnings := range r.registry.Warnings {
		device.Warnings = append(device.Warnings, warnings()...)
	}
	if v.Snapshot != nil {
		device.Components = report.Graph(v.Graph)
	}
	for i := range device.Components {
		c := &device.Components[i]
		r.fillIn(c, statuses[c.Name])
		explain(c, v)
	}
	if v.Fallback != nil {
		device.Components = append(device.Components, v.Fallback.Missing...)
	}
	device.Conclude()
	return v, device, changed
}

func (r *Reporter) fillIn(c *report.Component, s scheduler.Status) {
	if c.State != "" {
		return // the graph has settled it
	}
	c.State = cmp.Or(s.State, scheduler.Blocked)
	c.Message, c.Progress, c.BlockedBy, c.Warnings = s.Message, s.Progress, s.BlockedBy, s.Warnings
	c.LastFailure, c.Failures, c.RetryAt = s.Failure, s.Failures, r.seconds(s.RetryAt)
	c.Since, c.StartedAt = r.seconds(s.Since), r.seconds(s.Started)
	c.AppliedAt, c.ReadyAt = r.seconds(s.Applied), r.seconds(s.FirstReady)
	outputs := r.Running.Scheduler.Outputs(context.Background(), c.Name)
	c.Version = outputs[sdk.OutputVersion]
	if c.State == scheduler.Ready {
		c.Message = outputs[sdk.OutputDetail]
	}
}

// explain adds what a removal waits for, and whose settings a failing component has.
func explain(c *report.Component, v *running.View) {
	if v.Overrides[c.Name] == running.Removing {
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

func (r *Reporter) seconds(moment time.Time) float64 {
	if moment.IsZero() {
		return 0
	}
	return float64(moment.Sub(r.Began).Milliseconds()) / 1000
}

// Full is like Brief, with the plugins' processes and the image imports.
func (r *Reporter) Full(ctx context.Context) report.Device {
	device, _ := r.full(ctx)
	return device
}

func (r *Reporter) full(ctx context.Context) (report.Device, <-chan struct{}) {
	v, device, changed := r.brief()
	if all := r.Boots.All(); len(all) > 1 {
		device.LastBoot = all[len(all)-2].Ended
	}
	if v.Snapshot == nil {
		return device, changed
	}
	device.Node = r.Running.Outputs(ctx, v, sdk.Identity)[sdk.OutputNodeName]
	for _, name := range slices.Sorted(maps.Keys(v.Plugins)) {
		plugin := report.Plugin{Name: name, Fault: v.Plugins[name].Fault}
		if process := v.Plugins[name].Process; process != nil {
			s := process.Status()
			plugin = report.Plugin{
				Name: name, Version: s.Version, Protocol: s.Protocol, SHA256: s.SHA256, PID: s.PID,
				Memory: s.Memory, Restarts: s.Restarts, Running: s.Running, Asleep: s.Asleep, Stateless: s.Stateless,
				Fault: s.Fault,
			}
			if s.Flooded {
				device.Warnings = append(device.Warnings,
					"plugin "+name+" prints too much: lines are dropped, and its own calls may wait on its output")
			}
		}
		device.Plugins = append(device.Plugins, plugin)
	}
	for _, i := range v.Images.Imports() {
		device.Imports = append(device.Imports, report.Import(i))
	}
	return device, changed
}

func (r *Reporter) watch(ctx context.Context, _ control.None, send func(report.Device) error) error {
	for ctx.Err() == nil {
		device, changed := r.full(ctx)
		if err := send(device); err != nil {
			return err
		}
		time.Sleep(watchGap)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(watchPeriod):
		}
	}
	return nil
}
