package plugins

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// monitor returns at the end of the instance's life, which it brings about for
// a plugin that leaks or is frozen. An idle plugin is never woken.
func (i *instance) monitor() {
	probing := make(chan struct{}, 1)
	var before vitals
	for resting := false; i.pace.await(i.life, resting); {
		vitals := readVitals(i.child.pid())
		if limit := i.process.limits.Memory; limit > 0 && vitals.memory > limit {
			i.end(fmt.Errorf("was killed for using %d MiB of memory, over its limit of %d MiB", mebibytes(vitals.memory), mebibytes(limit)))
		}
		inDoubt := vitals.stopped || i.calls.Load() > 0
		if inDoubt && len(probing) == 0 {
			probing <- struct{}{}
			go func() { i.probe(); <-probing }()
		}
		resting, before = !inDoubt && vitals.memory <= before.memory, vitals
	}
}

// probe takes any answer for a sign of life, "unimplemented" included.
func (i *instance) probe() {
	limit := i.process.timing.Probe
	frozen := fmt.Errorf("was killed because it is frozen: it answered no health check for %s", limit)
	defer time.AfterFunc(limit, func() { i.end(frozen) }).Stop()
	request := &grpc_health_v1.HealthCheckRequest{Service: goplugin.GRPCServiceName}
	_, _ = grpc_health_v1.NewHealthClient(i.conn).Check(i.life, request)
}

func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

type vitals struct {
	memory  int64
	stopped bool
}

// readVitals returns zeros for a process that has just gone.
func readVitals(pid int) vitals {
	var v vitals
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch key {
		case "State":
			v.stopped = strings.HasPrefix(value, "T")
		case "RssAnon", "VmSwap":
			kibibytes, _ := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
			v.memory += kibibytes << 10
		}
	}
	return v
}
