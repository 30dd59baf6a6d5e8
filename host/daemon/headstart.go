package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler/progress"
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
		progress.Report(ctx, fmt.Sprintf("cluster DNS to work before its images are imported, for at most %s", headStartLimit),
			time.Since(h.began).Truncate(time.Second).String())
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

// yieldToFirstPods holds back an add-on's imports until cluster DNS works.
func (c component) yieldToFirstPods(ctx context.Context) {
	dnsWorks := func() (bool, <-chan struct{}) {
		statuses, changed := c.daemon.scheduler.Statuses()
		unready := func(node *graph.Node) bool { return !statuses[node.Name].State.Satisfies() }
		return !slices.ContainsFunc(c.view.Graph.Providers(sdk.ClusterDNS), unready), changed
	}
	if works, _ := dnsWorks(); !works && c.view.Graph.IsAddOn(c.node) && c.view.images.WouldImport(ctx, c.node.Images) {
		c.daemon.headStart.await(ctx, dnsWorks)
	}
}
