// Package imagesync decides when container images are imported, and when unused ones may be pruned.
// Package images does the work.
package imagesync

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/images"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// The host's own tasks. No component can have such a name.
const (
	spineTask   = "host.spine-images"
	payloadTask = "host.payload-images"
)

const (
	importStall   = 10 * time.Minute
	importCeiling = 24 * time.Hour
	// payloadDelay is the longest that the other imports wait for cluster DNS.
	payloadDelay = 2 * time.Minute
)

// Syncer is the feature that keeps the image store in step with the config.
type Syncer struct {
	feature.Env
	// ClusterRunsOtherImages reports whether the cluster may run an add-on on other images than this release's.
	ClusterRunsOtherImages func(context.Context, *running.View) bool

	headStart headStart
}

// Register gives each view its image store and its import tasks.
func (s *Syncer) Register(registry *feature.Registry) {
	registry.Plan(func(_ context.Context, v *running.View) {
		v.Images = s.storeFor(v.Config.Board.Images)
		v.HostTasks = append(v.HostTasks, s.tasks(v)...)
	})
	registry.Published = append(registry.Published, func(old, next *running.View) {
		if old.Images != nil && old.Images != next.Images {
			old.Images.Close()
		}
	})
	registry.OnClose(func() {
		if store := s.Running.Latest().Images; store != nil {
			store.Close()
		}
	})
	registry.Warn(s.warnings)
}

// storeFor keeps the running store while its settings stay the same.
func (s *Syncer) storeFor(settings sdk.ImagesConfig) *images.Store {
	if old := s.Running.Latest(); old.Snapshot != nil && old.Config.Board.Images == settings {
		return old.Images
	}
	return images.New(images.Options{
		Dir: s.Path(wellknown.ImagesDir), Socket: s.Path(wellknown.RuntimeSocket), StateDir: s.Path(sdk.StateDir + "/images"),
		Snapshotter: settings.Snapshotter, Pull: settings.Pull, Log: s.Log.Named("images"),
	})
}

func (s *Syncer) warnings() []string {
	status := s.Running.Scheduler.Status(context.Background(), payloadTask)
	if status.Failure == "" {
		return status.Warnings
	}
	return append(slices.Clone(status.Warnings), status.Failure)
}

// tasks import images ahead of the components that need them: at once
// those that make the node work, and the rest when it does.
func (s *Syncer) tasks(v *running.View) []scheduler.Task {
	var runtime, dns []scheduler.Wait
	for _, node := range v.Graph.Providers(sdk.Runtime) {
		runtime = append(runtime, scheduler.Wait{On: node.Name})
	}
	if runtime == nil {
		return nil
	}
	for _, node := range v.Graph.Providers(sdk.ClusterDNS) {
		dns = append(dns, scheduler.Wait{On: node.Name, Limit: payloadDelay})
	}
	spine, all := prefetch{v, v.Graph.Spine()}, prefetch{v, v.Graph.Nodes}
	return []scheduler.Task{
		spine.task(spineTask, runtime, spine),
		all.task(payloadTask, slices.Concat(runtime, dns), fullSync{all, s}),
	}
}

// prefetch imports the images of some components, in the graph's order.
type prefetch struct {
	view  *running.View
	nodes []*graph.Node
}

func (p prefetch) named() []string {
	var refs []string
	for _, node := range p.nodes {
		refs = append(refs, node.Images...)
	}
	return refs
}

func (p prefetch) task(name string, waits []scheduler.Wait, driver scheduler.Driver) scheduler.Task {
	return scheduler.Task{
		Name: name, Waits: waits, Driver: driver, Stall: importStall, Ceiling: importCeiling,
		Revision: fmt.Sprintf("%v %s", p.view.Config.Board.Images, strings.Join(p.named(), " ")),
	}
}

func (p prefetch) Apply(ctx context.Context) error {
	for _, node := range p.nodes {
		if node.Live() && len(node.Images) > 0 {
			_ = p.view.Images.Ensure(ctx, node.Images, node.Depth) // the component's own Apply reports a failure
		}
	}
	return ctx.Err()
}

func (prefetch) Check(context.Context) (sdk.Status, error) { return sdk.Ready(), nil }

// fullSync goes on to whatever else the device carries, and prunes.
type fullSync struct {
	prefetch
	*Syncer
}

func (s fullSync) Apply(ctx context.Context) error {
	if err := s.prefetch.Apply(ctx); err != nil {
		return err
	}
	return s.view.Images.Sync(ctx, s.named(), s)
}

func (s fullSync) Check(ctx context.Context) (sdk.Status, error) {
	return s.view.Images.CheckSync(ctx, s.named(), s)
}

// Keep names the other slot's images, and those of static pods of another release.
func (s fullSync) Keep(ctx context.Context) []string {
	var refs []string
	for _, node := range s.view.Graph.Nodes {
		refs = append(refs, strings.Fields(s.Running.Scheduler.Outputs(ctx, node.Name)[sdk.OutputSpareImages])...)
	}
	return refs
}

// MayPrune waits until the components have named the images to keep, no trial is on,
// and the cluster runs no add-on on other images than this release's.
func (s fullSync) MayPrune(ctx context.Context) bool {
	for _, capability := range []string{sdk.Slot, sdk.Kubelet} {
		if node, _ := s.Running.Unready(ctx, s.view, capability); node != nil {
			return false
		}
	}
	if onTrial, err := sdk.OnTrial(ctx, s.Facts); onTrial || err != nil {
		return false
	}
	return !s.ClusterRunsOtherImages(ctx, s.view)
}
