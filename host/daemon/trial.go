package daemon

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/baseline"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	baselineKey = "baseline"
	// baselineGap keeps a boot, and a component that flaps, from wearing the flash.
	baselineGap = time.Minute
)

// baselines holds the stored history, which a status reads without waiting for the disk.
type baselines struct {
	history atomic.Pointer[baseline.History]
	saving  sync.Mutex
	// shared has a [baseline.Shared] for each cluster-scoped component, from its last Check.
	shared sync.Map
}

func (d *daemon) loadBaseline(ctx context.Context) {
	history, err := state.Load[baseline.History](ctx, d.state.Host(), baselineKey)
	if err != nil {
		d.Log.Warn("cannot read what worked before this boot", "cause", err)
	}
	d.baselines.history.Store(&history)
}

func (d *daemon) changeBaseline(ctx context.Context, change func(baseline.History) baseline.History) {
	d.baselines.saving.Lock()
	defer d.baselines.saving.Unlock()
	before := *d.baselines.history.Load()
	after := change(before)
	if reflect.DeepEqual(before, after) {
		return
	}
	d.baselines.history.Store(&after)
	if err := state.Save(ctx, d.state.Host(), baselineKey, after); err != nil {
		d.Log.Warn("cannot record what works, for the next release's trial", "cause", err)
	}
}

// keepBaseline records what works until ctx ends.
func (d *daemon) keepBaseline(ctx context.Context) {
	defer d.recordBaseline(context.WithoutCancel(ctx))
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(baselineGap):
		}
		_, changed := d.scheduler.Statuses()
		d.recordBaseline(ctx)
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// recordBaseline passes over a device without slots, a trial, and what a drain for a reboot brings down.
func (d *daemon) recordBaseline(ctx context.Context) {
	v, device, _ := d.standing()
	if v.Snapshot == nil || len(v.Graph.Providers(sdk.Slot)) == 0 || d.downtime.GoingDown() {
		return
	}
	if slot, _ := d.unready(ctx, v, sdk.Slot); slot != nil {
		return
	}
	if onTrial, err := sdk.OnTrial(ctx, facts{d}); onTrial || err != nil {
		return
	}
	d.changeBaseline(ctx, func(h baseline.History) baseline.History {
		return h.Observe(d.osImage().Version, d.required(ctx, v, device))
	})
}

// Drain first records what works, for the trial that may follow.
func (d downtime) Drain(ctx context.Context, outage sdk.Outage) error {
	d.daemon.recordBaseline(ctx)
	return d.Keeper.Drain(ctx, outage)
}

// adoptVerdict keeps what the release before a trial has left on the Node, which is about to be overwritten.
func (d *daemon) adoptVerdict(ctx context.Context, published cluster.Health) {
	release := published.Annotations[socket.ReleaseAnnotation]
	if release == "" || release == d.osImage().Version {
		return
	}
	if onTrial, _ := sdk.OnTrial(ctx, facts{d}); onTrial { // it fails only while nothing runs
		cause, _, _ := strings.Cut(published.Summary, " ")
		verdict := baseline.Verdict{Ready: published.Ready, Failing: published.Failing, Cause: cause}
		d.changeBaseline(ctx, func(h baseline.History) baseline.History { return h.Adopt(release, verdict) })
	}
}

func (c component) noteShared(standing cluster.Standing) {
	c.daemon.baselines.shared.Store(c.node.Name, baseline.Shared{
		Definition: standing.Record.Config + standing.Record.Images,
		Differs:    standing.Part == cluster.Differs, Unfinished: standing.Record.Unfinished,
	})
}

// required lists the components that the device's readiness goes by, and notes their states as read.
func (d *daemon) required(ctx context.Context, v *view, device report.Device) []baseline.Component {
	tiers := map[string]baseline.Tier{}
	for _, node := range v.Graph.Ancestry(sdk.ClusterDNS) {
		tiers[node.Name] = baseline.Network
	}
	// Without the API a node cannot be mended from afar, so no release is kept that lacks it.
	for _, node := range v.wayToAPI() {
		tiers[node.Name] = baseline.Essential
	}
	var components []baseline.Component
	for _, c := range device.Components {
		if !c.Required || c.State == scheduler.NotApplicable {
			continue
		}
		s := d.scheduler.Status(ctx, c.Name)
		noted, _ := d.baselines.shared.Load(c.Name)
		shared, _ := noted.(baseline.Shared)
		components = append(components, baseline.Component{
			Name: c.Name, Tier: tiers[c.Name], State: c.State, BlockedBy: c.BlockedBy, Shared: shared,
			HasBeenReady: !s.FirstReady.IsZero(),
			Failed: s.Stalled || s.Permanent || s.Failures >= manyFailures ||
				c.State == scheduler.SetAside || c.State == scheduler.Paused,
		})
	}
	return components
}

// forTrial returns the device as judged by what the release on trial answers for.
func (d *daemon) forTrial(ctx context.Context, v *view, device report.Device) report.Device {
	return judgedBy(device, d.baselines.history.Load().AgainstTrial(d.required(ctx, v, device)))
}

func judgedBy(device report.Device, counted []baseline.Component) report.Device {
	device.Components = slices.Clone(device.Components)
	for i, c := range device.Components {
		device.Components[i].Required = slices.ContainsFunc(counted, func(other baseline.Component) bool {
			return other.Name == c.Name
		})
	}
	device.Conclude()
	return device
}

// foundBroken says whether a component has not worked since before this release.
func (d *daemon) foundBroken(name string, status scheduler.Status) bool {
	return status.FirstReady.IsZero() && d.baselines.history.Load().FoundBroken(d.osImage().Version, name)
}

// outcome is how a device stands that is not ready under a committed release.
type outcome struct {
	// asBefore means that all that it lacks was broken before the release.
	asBefore bool
	// failing means that the rest is more than slow, and stuck that none of it is under way.
	failing, stuck bool
}

func (d *daemon) outcome(ctx context.Context, v *view, device report.Device) outcome {
	if v.Snapshot == nil || device.Ready {
		return outcome{}
	}
	components := d.required(ctx, v, device)
	for i, c := range components {
		// It follows the commit, so a failure under the last release is no reason to stop waiting for it.
		if node := v.Graph.Node(c.Name); node != nil && node.Offers(sdk.KubernetesVersion) {
			components[i].Tier = baseline.Essential
		}
	}
	counted := d.baselines.history.Load().Against(d.osImage().Version, components)
	judged := judgedBy(device, counted)
	return outcome{asBefore: judged.Ready, failing: judged.Failing(), stuck: baseline.Stuck(counted)}
}

// recovered says whether the node is back from an outage as well as it can be.
func (d *daemon) recovered() bool {
	v, device, _ := d.standing()
	return device.Ready || d.outcome(context.Background(), v, device).asBefore
}

func (d *daemon) stuck() bool {
	v, device, _ := d.standing()
	return d.outcome(context.Background(), v, device).stuck
}
