//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

// fencedSite is two nodes with watchdogs and a witness, which run the counter.
type fencedSite struct {
	a, b, w scenario.Node
	files   fixture.Folder
}

// TestFailover makes each fault once, then RUNS more with the seeds from SEED on, and then loads the nodes for LOAD.
func TestFailover(t *testing.T) {
	s := newFencedSite(t)
	for i, f := range siteFaults() {
		scenario.Step(t, f.name, func(t *testing.T) {
			if i > 0 {
				scenario.Soak(t)
			}
			s.suffer(t, f, rand.New(rand.NewPCG(0, 0)))
		})
	}
	soak := func(name string, part func(*testing.T)) {
		scenario.Step(t, name, func(t *testing.T) {
			scenario.Soak(t)
			s.awaitWhole(t)
			part(t)
		})
	}
	soak("no API and no Keelson", s.outlastsItsSoftware)
	soak("the plugin is turned off", s.outlastsThePlugin)
	soak("the others are shut down", s.outlastsAShutdown)
	soak("load", s.outlastsLoad)
	soak("seeds", func(t *testing.T) {
		first, count := numberFrom(t, "SEED", "0"), numberFrom(t, "RUNS", "50")
		for seed := first; seed < first+count; seed++ {
			f := siteFaults()[seed%uint64(len(siteFaults()))]
			scenario.Step(t, fmt.Sprint(seed, " ", f.name), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				time.Sleep(time.Duration(random.Int64N(int64(10 * time.Second))))
				s.suffer(t, f, random)
			})
		}
	})
}

func newFencedSite(t *testing.T) fencedSite {
	s := fencedSite{files: fixture.Folder(t.TempDir())}
	options, err := s.files.Counter(t.Context())
	scenario.Must(t, err)
	planned := newSite(t, "a=control-plane", "b=control-plane", "w=witness")
	s.a = planned.up(t, "a", osimage.Systemd, append(options, "--watchdog")...)
	s.b = planned.up(t, "b", osimage.OpenRC, append(options, "--watchdog")...)
	s.w = planned.up(t, "w", osimage.Systemd, options...)
	// A node has the stand-in or nothing, and cannot load a driver.
	const watchdogs = `for file in /dev/watchdog*; do [ ! -e $file ] || stat --format='%n %F' $file; done
		echo $((0x$(sed -n 's/^CapBnd:\s*//p' /proc/1/status) >> 16 & 1))`
	wantOutput(t, s.a, watchdogs, "/dev/watchdog0 regular empty file\n0")
	wantOutput(t, s.w, watchdogs, "0")
	s.a.Await(t, "the counter to be accepted", "keelson wait kubernetes-api --timeout 1m; "+fixture.StartCounter)
	s.awaitWhole(t)
	return s
}

// awaitWhole waits until the counter runs, and either node could take over from the other.
func (s fencedSite) awaitWhole(t *testing.T) {
	t.Helper()
	for _, node := range []scenario.Node{s.a, s.b} {
		node.Await(t, node.Rig.Name+" to be armed and in service", `kubectl get node `+node.Rig.Name+` --output=json |
			jq --exit-status --arg boot "$(cat /proc/sys/kernel/random/boot_id)" \
				--slurpfile own /run/keelson/failover/report.json '
				(.metadata.annotations["keelson.dev/failover"] | fromjson | .promise) as $promise
				| $promise.id.boot == $boot and .status.nodeInfo.bootID == $boot and .spec.taints == null
				and $promise == $own[0].memory.promise and $own[0].memory.waivedBy == null'`)
	}
	s.awaitWrite(t, "the counter to run", func(fixture.Write) bool { return true })
	waitForAll(t, s.a, s.b, s.w)
}

// awaitWrite returns the next write that accept accepts. It checks the whole journal on the way.
func (s fencedSite) awaitWrite(t *testing.T, what string, accept func(fixture.Write) bool) fixture.Write {
	t.Helper()
	before, err := s.files.LastWrite()
	scenario.Must(t, err)
	var last fixture.Write
	scenario.Eventually(t, what, func(context.Context) error {
		last, err = s.files.LastWrite()
		scenario.Must(t, err)
		if last == before || !accept(last) {
			return fmt.Errorf("the last write is %+v", last)
		}
		return nil
	})
	return last
}

// running returns the counter's next write, the node that has made it, and the other.
func (s fencedSite) running(t *testing.T) (write fixture.Write, holder, other scenario.Node) {
	t.Helper()
	write = s.awaitWrite(t, "the counter to run", func(fixture.Write) bool { return true })
	if write.Node == "a" {
		return write, s.a, s.b
	}
	return write, s.b, s.a
}

func (s fencedSite) awaitMove(t *testing.T, to scenario.Node) {
	t.Helper()
	began := time.Now()
	s.awaitWrite(t, "the counter to run on "+to.Rig.Name, func(w fixture.Write) bool { return w.Node == to.Rig.Name })
	t.Logf("the counter runs on %s after %.1f s", to.Rig.Name, time.Since(began).Seconds())
}

// resets counts how often a node's watchdog has fired.
func resets(t *testing.T, node scenario.Node) int {
	t.Helper()
	summary, err := node.Rig.Summary(t.Context())
	console, readErr := os.ReadFile(summary.Console)
	scenario.Must(t, errors.Join(err, readErr))
	return strings.Count(string(console), machine.WatchdogReset)
}

// wantUntouched fails if a node is reset or marked, or the counter is started anew, while disturb runs.
func (s fencedSite) wantUntouched(t *testing.T, disturb func(holder, other scenario.Node)) {
	t.Helper()
	before, holder, other := s.running(t)
	resetsBefore := resets(t, s.a) + resets(t, s.b)
	disturb(holder, other)
	if fired := resets(t, s.a) + resets(t, s.b) - resetsBefore; fired > 0 {
		t.Fatalf("a watchdog has fired %d times", fired)
	}
	if after, _, _ := s.running(t); after.Copy != before.Copy {
		t.Fatalf("the counter was started anew: %+v follows %+v", after, before)
	}
	if marked := holder.Shell(t, "grep -c stage /var/lib/keelson/failover/settings.json || true"); marked != "0" {
		t.Fatalf("%s was marked", other.Rig.Name)
	}
}
