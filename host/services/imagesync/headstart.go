package imagesync

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
)

// headStartLimit is short, as DNS may need an add-on in a way that the graph does not show.
const headStartLimit = 30 * time.Second

// headStart leaves the disk to the pods that make the node work. It is given
// once, so that retries never wait anew.
type headStart struct {
	begin sync.Once
	began time.Time
}

// await returns once over says so, or at the limit. over also returns a channel that closes when to ask again.
func (h *headStart) await(ctx context.Context, over func() (bool, <-chan struct{})) {
	h.begin.Do(func() { h.began = time.Now() })
	for ctx.Err() == nil && time.Since(h.began) < headStartLimit {
		done, changed := over()
		if done {
			return
		}
		// The wait has its own limit, so the clock counts as progress.
		text := fmt.Sprintf("cluster DNS to work before its images are imported, for at most %s", headStartLimit)
		progress.Report(ctx, text, time.Since(h.began).Truncate(time.Second).String())
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

// Ensure returns once the runtime has a component's images. An add-on's imports first wait for cluster DNS to work.
func (s *Syncer) Ensure(ctx context.Context, v *running.View, node *graph.Node) error {
	if len(node.Images) == 0 {
		return nil
	}
	dnsWorks := func() (bool, <-chan struct{}) {
		statuses, changed := s.Running.Scheduler.Statuses()
		unready := func(node *graph.Node) bool { return !statuses[node.Name].State.Satisfies() }
		return !slices.ContainsFunc(v.Graph.Providers(sdk.ClusterDNS), unready), changed
	}
	if works, _ := dnsWorks(); !works && v.Graph.IsAddOn(node) && v.Images.WouldImport(ctx, node.Images) {
		s.headStart.await(ctx, dnsWorks)
	}
	return v.Images.Ensure(ctx, node.Images, node.Depth)
}
