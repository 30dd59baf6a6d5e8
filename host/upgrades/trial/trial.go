// Package trial evaluates a new OS release against what worked under the one before, so that it is blamed
// for what it breaks and for nothing else. Package baseline has the rules, and this one feeds and stores them.
package trial

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/upgrades/baseline"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// Reporter says how the components stand.
type Reporter interface {
	Brief() (*running.View, report.Device)
	// NoteRead has the caller called again when the device's summary changes.
	NoteRead(ctx context.Context)
}

// Checker keeps the baseline, and compares the device with it. It is safe for concurrent use.
type Checker struct {
	feature.Env
	Reporter Reporter
	// GoingDown reports whether a drain for a reboot has begun. What that stops is not recorded as broken.
	GoingDown func() bool

	// history is as stored, so that a status need not wait for the disk.
	history atomic.Pointer[baseline.History]
	saving  sync.Mutex
	// shared has a [baseline.Shared] for each cluster-scoped component, from its last Check.
	shared sync.Map
}

// Readiness answers [sdk.Facts.Readiness]. During a trial, only what the new release is to blame for counts.
func (c *Checker) Readiness(ctx context.Context) (sdk.Readiness, error) {
	if _, err := c.Running.Current(ctx); err != nil {
		return sdk.Readiness{}, err
	}
	c.Reporter.NoteRead(ctx)
	// In this order: the commit withdraws the readiness of whatever waited for it.
	onTrial, err := sdk.OnTrial(ctx, c.Facts)
	if err != nil {
		return sdk.Readiness{}, err
	}
	v, device := c.Reporter.Brief()
	if onTrial && v.Snapshot != nil {
		device = requiring(device, c.history.Load().AgainstTrial(c.required(ctx, v, device)))
	}
	switch {
	case !device.Ready:
		statuses, _ := c.Running.Scheduler.Statuses()
		failed := func(c report.Component) bool { return c.Required && statuses[c.Name].Failed() }
		return sdk.Readiness{Reason: device.Summary, Failed: slices.ContainsFunc(device.Components, failed)}, nil
	case v.Fallback != nil:
		return sdk.Readiness{Reason: v.Fallback.Warning, Failed: v.Fallback.Failed}, nil
	}
	return sdk.Readiness{Ready: true}, nil
}

// Device says how the device stands, for the control agent. It fails only while nothing runs.
func (c *Checker) Device(ctx context.Context) (socket.Device, error) {
	c.Reporter.NoteRead(ctx)
	// In this order: the commit withdraws the readiness of whatever waited for it.
	onTrial, err := sdk.OnTrial(ctx, c.Facts)
	v, device := c.Reporter.Brief()
	image := c.OSImage()
	answer := socket.Device{
		Board: image.Board, Arch: image.Arch, OnTrial: onTrial,
		Ready: device.Ready, Failing: device.Failing(), Summary: device.Summary,
	}
	if !onTrial {
		// An old failure must not make a release that is still settling look stuck.
		result := c.evaluate(ctx, v, device)
		answer.AsBefore, answer.Failing = result.asBefore, answer.Failing && (result.failing || result.asBefore)
	}
	return answer, err
}

// Recovered reports whether the device is ready, but for what was broken before its release.
func (c *Checker) Recovered() bool {
	v, device := c.Reporter.Brief()
	return device.Ready || c.evaluate(context.Background(), v, device).asBefore
}

// Stuck reports whether the device will stay unready until something changes.
func (c *Checker) Stuck() bool {
	v, device := c.Reporter.Brief()
	return c.evaluate(context.Background(), v, device).stuck
}

// outcome is how a device stands that is not ready under a committed release.
type outcome struct {
	// asBefore means that all that it lacks was broken before the release.
	asBefore bool
	// failing means that the rest is more than slow, and stuck that none of it is under way.
	failing, stuck bool
}

func (c *Checker) evaluate(ctx context.Context, v *running.View, device report.Device) outcome {
	if v.Snapshot == nil || device.Ready {
		return outcome{}
	}
	required := c.required(ctx, v, device)
	for i, component := range required {
		// Kubernetes is upgraded after the commit, so a failure under the last release does not excuse it.
		if node := v.Graph.Node(component.Name); node != nil && node.Offers(wellknown.KubernetesVersion) {
			required[i].Tier = baseline.Essential
		}
	}
	counted := c.history.Load().Against(c.OSImage().Version, required)
	device = requiring(device, counted)
	return outcome{asBefore: device.Ready, failing: device.Failing(), stuck: baseline.Stuck(counted)}
}

// required lists the components that the device's readiness goes by, and notes their states as read.
func (c *Checker) required(ctx context.Context, v *running.View, device report.Device) []baseline.Component {
	tiers := map[string]baseline.Tier{}
	for _, node := range v.Graph.Ancestry(sdk.ClusterDNS) {
		tiers[node.Name] = baseline.Network
	}
	// Without the API a node cannot be repaired remotely, so no release is kept that lacks it.
	for _, node := range v.PathToAPI() {
		tiers[node.Name] = baseline.Essential
	}
	var required []baseline.Component
	for _, component := range device.Components {
		if !component.Required || component.State == scheduler.NotApplicable {
			continue
		}
		s := c.Running.Scheduler.Status(ctx, component.Name)
		noted, _ := c.shared.Load(component.Name)
		shared, _ := noted.(baseline.Shared)
		required = append(required, baseline.Component{
			Name: component.Name, Tier: tiers[component.Name], State: component.State, BlockedBy: component.BlockedBy,
			Shared: shared, HasBeenReady: !s.FirstReady.IsZero(),
			Failed: s.Stalled || s.Permanent || s.Failures >= running.ManyFailures ||
				component.State == scheduler.Excluded || component.State == scheduler.Paused,
		})
	}
	return required
}

// requiring returns the report as it would be if only these components were required.
func requiring(device report.Device, counted []baseline.Component) report.Device {
	device.Components = slices.Clone(device.Components)
	for i, c := range device.Components {
		device.Components[i].Required = slices.ContainsFunc(counted, func(other baseline.Component) bool {
			return other.Name == c.Name
		})
	}
	device.Conclude()
	return device
}
