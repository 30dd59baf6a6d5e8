package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

// The host's own tasks. No component can have such a name.
const (
	spineImagesTask   = "host.spine-images"
	payloadImagesTask = "host.payload-images"
)

const (
	importStall   = 10 * time.Minute
	importCeiling = 24 * time.Hour
	// payloadDelay is the longest that a slow node keeps the disk to itself.
	payloadDelay = 2 * time.Minute
)

// imageTasks import images ahead of the components that need them: at once
// those that make the node work, and the rest when it does.
func (d *daemon) imageTasks(v *view) []scheduler.Task {
	var waits []scheduler.Wait
	for _, node := range v.Graph.Providers(sdk.Runtime) {
		waits = append(waits, scheduler.Wait{On: node.Name})
	}
	if waits == nil {
		return nil
	}
	spine := v.Graph.Ancestry(sdk.ClusterDNS)
	tasks := []scheduler.Task{imageTask(spineImagesTask, waits, prefetch{v, spine})}
	for _, node := range v.Graph.Providers(sdk.ClusterDNS) {
		waits = append(waits[:len(waits):len(waits)], scheduler.Wait{On: node.Name, Limit: payloadDelay})
	}
	return append(tasks, imageTask(payloadImagesTask, waits, imageSync{prefetch{v, v.Graph.Nodes}, d}))
}

type imageDriver interface {
	scheduler.Driver
	revision() string
}

func imageTask(name string, waits []scheduler.Wait, driver imageDriver) scheduler.Task {
	return scheduler.Task{Name: name, Revision: driver.revision(), Waits: waits, Driver: driver, Stall: importStall, Ceiling: importCeiling}
}

// prefetch imports the images of some nodes, in the graph's order.
type prefetch struct {
	view  *view
	nodes []*graph.Node
}

func (p prefetch) named() []string {
	var refs []string
	for _, node := range p.nodes {
		refs = append(refs, node.Images...)
	}
	return refs
}

func (p prefetch) revision() string {
	return fmt.Sprintf("%v %s", p.view.Config.Board.Images, strings.Join(p.named(), " "))
}

func (p prefetch) Apply(ctx context.Context) error {
	for _, node := range p.nodes {
		if node.Live() && len(node.Images) > 0 {
			_ = p.view.images.Ensure(ctx, node.Images, node.Depth) // the node reports it when its turn comes
		}
	}
	return ctx.Err()
}

func (prefetch) Check(context.Context) (sdk.Status, error) { return sdk.Ready(), nil }

// imageSync goes on to whatever else the device carries, and prunes.
type imageSync struct {
	prefetch
	daemon *daemon
}

func (s imageSync) Apply(ctx context.Context) error {
	if err := s.prefetch.Apply(ctx); err != nil {
		return err
	}
	return s.view.images.Sync(ctx, s.named(), s)
}

func (s imageSync) Check(ctx context.Context) (sdk.Status, error) {
	return s.view.images.CheckSync(ctx, s.named(), s)
}

// Spare names the other slot's images, and those of static pods of another release.
func (s imageSync) Spare(ctx context.Context) []string {
	var refs []string
	for _, node := range s.view.Graph.Nodes {
		refs = append(refs, strings.Fields(s.daemon.scheduler.Outputs(ctx, node.Name)[sdk.OutputSpareImages])...)
	}
	return refs
}

// MayPrune waits until all have named their spare images, no trial is on, and
// the cluster runs no add-on on other images than this release's.
func (s imageSync) MayPrune(ctx context.Context) bool {
	for _, capability := range []string{sdk.Slot, sdk.Kubelet} {
		if node, _ := s.daemon.unready(ctx, s.view, capability); node != nil {
			return false
		}
	}
	if onTrial, err := sdk.OnTrial(ctx, facts{s.daemon}); onTrial || err != nil {
		return false
	}
	return !slices.ContainsFunc(s.view.Graph.Nodes, func(node *graph.Node) bool {
		c := component{s.daemon, s.view, node}
		return node.Live() && c.shared() && c.runsOtherImages(ctx)
	})
}

func (c component) runsOtherImages(ctx context.Context) bool {
	stamp, stampErr := c.stamp(ctx)
	record, err := c.daemon.kube.Record(ctx, c.node.Name, c.view.Config.Board.Node.Role)
	return stampErr != nil || err != nil || (record.Images != "" && record.Images != stamp.Images)
}

// containers is containerd, through whichever store the running config has.
type containers struct{ daemon *daemon }

func (c containers) Version(ctx context.Context) (string, error) {
	v, err := c.daemon.current(ctx)
	if err != nil {
		return "", err
	}
	return v.images.Version(ctx)
}

func (c containers) Running(ctx context.Context, namespace string) ([]sdk.Container, error) {
	v, err := c.daemon.current(ctx)
	if err != nil {
		return nil, err
	}
	return v.images.Running(ctx, namespace)
}
