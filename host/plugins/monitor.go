package plugins

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// monitor returns when the instance ends. It kills a plugin that is over its memory
// limit or frozen. An idle plugin is never probed. The result is that of [Process.sleepIfUnused].
func (i *instance) monitor() (wanted <-chan struct{}) {
	probing := make(chan struct{}, 1)
	var before usage
	for idle := false; i.poller.await(i.life, idle); {
		now := readUsage(i.child.pid())
		if limit := i.process.limits.Memory; limit > 0 && now.memory > limit {
			i.end(fmt.Errorf("was killed for using %d MiB of memory, over its limit of %d MiB",
				mebibytes(now.memory), mebibytes(limit)))
		}
		if wanted := i.process.sleepIfUnused(i); wanted != nil {
			return wanted
		}
		needsProbe := now.stopped || i.calls.Load() > 0
		if needsProbe && len(probing) == 0 {
			probing <- struct{}{}
			go func() { i.probe(); <-probing }()
		}
		idle, before = !needsProbe && now.memory <= before.memory, now
	}
	return nil
}

// probe accepts any answer, "unimplemented" included.
func (i *instance) probe() {
	limit := i.process.timing.Probe
	frozen := fmt.Errorf("was killed because it is frozen: it answered no health check for %s", limit)
	defer time.AfterFunc(limit, func() { i.end(frozen) }).Stop()
	request := &grpc_health_v1.HealthCheckRequest{Service: goplugin.GRPCServiceName}
	_, _ = grpc_health_v1.NewHealthClient(i.conn).Check(i.life, request)
}

func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

type usage struct {
	memory  int64
	stopped bool
}

// readUsage returns zeros for a process that has just gone.
func readUsage(pid int) usage {
	var u usage
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch key {
		case "State":
			u.stopped = strings.HasPrefix(value, "T")
		case "RssAnon", "VmSwap":
			kibibytes, _ := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
			u.memory += kibibytes << 10
		}
	}
	return u
}

// idlePollFactor stretches the poll of a plugin that has no call and is not growing.
const idlePollFactor = 5

// poller says when to read a plugin's memory and state.
type poller struct {
	poll  time.Duration
	woken chan struct{}
}

func newPoller(poll time.Duration) poller { return poller{poll, make(chan struct{}, 1)} }

// wake ends the longer wait of an idle plugin.
func (p poller) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

// await returns false if ctx ends first.
func (p poller) await(ctx context.Context, idle bool) bool {
	period, woken := p.poll, (<-chan struct{})(nil)
	if idle {
		period, woken = idlePollFactor*p.poll, p.woken
	}
	// All plugins are looked at in the same instant, so that the host wakes once.
	now := time.Now()
	select {
	case <-ctx.Done():
		return false
	case <-woken:
		return p.await(ctx, false)
	case <-time.After(now.Truncate(period).Add(period).Sub(now)):
		return true
	}
}
