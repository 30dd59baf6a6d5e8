//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// Lab nodes share the workstation's clock, and may not set it. So libfaketime gives each node's chronyd a clock of its
// own, which chronyd only tracks, and the scenarios compare the time that each then serves to a real client.

const (
	timeSite = `
cluster.engine = ""
[plugins]
manifests.enabled = false
firewall.enabled = false
time.peers = ["10.77.0.10", "10.77.0.11", "10.77.0.12"]
` + fixture.DeviceBuild

	// fakedClock has the offset of chronyd's clock, and fakedLibrary reads it.
	fakedClock   = "/var/lib/faked-clock"
	fakedLibrary = "/usr/lib/libfaketime.so.1"
	// decadesBehind is where a device without a battery boots.
	decadesBehind = -55 * 365 * 24 * time.Hour
)

func TestDeviceTime(t *testing.T) {
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		// Orphan mode alone would follow the first, which has the lowest address.
		nodes := upWithClocks(t, scenario.NewLab(t), init, decadesBehind, time.Hour, 2*time.Hour)
		best := 2 * time.Hour // the latest guess
		if nodes[0].Shell(t, "ls /sys/class/rtc 2>/dev/null || true") != "" {
			best = time.Hour // the median hardware clock
		}
		awaitTime(t, best, nodes...)
		nodes[2].Await(t, "the status to name the source", `keelson status | grep -E 'time +ready .*source .*, offset '`)
	})
}

func TestDeviceTimeThroughChanges(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		lab := scenario.NewLab(t)
		nodes := upWithClocks(t, lab, init, -time.Hour, time.Hour, 900*24*time.Hour)
		scenario.Step(t, "of hardware clocks the median wins", func(t *testing.T) {
			for _, node := range nodes {
				node.Wait(t)
				node.Shell(t, "mkdir -p "+filepath.Dir(timeDropIn))
				node.Shell(t, "echo plugins.time.enabled = false >"+timeDropIn+" && keelson reload")
				node.Await(t, "chronyd to stop", "! pgrep -x chronyd")
			}
			for _, node := range nodes {
				node.Shell(t, showHardwareClock+"rm "+timeDropIn+"\n"+restartKeelson(init))
			}
			awaitTime(t, time.Hour, nodes...)
		})
		scenario.Step(t, "the lowest address comes back decades behind", func(t *testing.T) {
			nodes[0].Shell(t, fmt.Sprintf("echo %s >%s && sync", fakedOffset(decadesBehind), fakedClock))
			nodes[0].Cut(t)
			nodes[0].Up(t)
			awaitTime(t, time.Hour, nodes...)
		})
		server := scenario.Up(t, lab, "server", append(withClock(t, init, -5*time.Hour),
			"--config", scenario.File(t, "server.toml", strings.Replace(timeSite, "time.peers", "#", 1)))...)
		scenario.Step(t, "a neighbour gets no time", func(t *testing.T) {
			if said := server.Shell(t, askForTime("10.77.0.11")+" || true"); !strings.Contains(said, "Timeout reached") {
				t.Error(said)
			}
		})
		scenario.Step(t, "a server from one node's lease sets the site back", func(t *testing.T) {
			server.Shell(t, fakedEnvironment+" chronyd -x 'local stratum 10' 'allow 10.77.0.0/24' 'cmdport 0'")
			nodes[2].Shell(t, "DHCP4_NTP_SERVERS=10.77.0.13 /usr/lib/NetworkManager/dispatcher.d/20-chrony-dhcp eth0 up")
			awaitTime(t, -5*time.Hour, nodes...)
			nodes[2].Await(t, "the status to name the server", "keelson status | grep 'source server 10.77.0.13, offset'")
		})
	})
}

// TestDeviceTimeInACluster names no peer: the nodes find each other's Nodes.
func TestDeviceTimeInACluster(t *testing.T) {
	scenario.Soak(t)
	lab, site := scenario.NewLab(t), fixture.Folder(t.TempDir())
	scenario.Must(t, site.PlanSiteAt(t.Context(), "10.77.0.10:6443", "a=control-plane", "x=worker"))
	board := scenario.File(t, "board.toml", "[plugins.time]\n"+fixture.DeviceBuild)
	var nodes []scenario.Node
	for i, name := range []string{"a", "x"} {
		nodes = append(nodes, scenario.Up(t, lab, name, slices.Concat(site.DropIn(name),
			withClock(t, osimage.Systemd, time.Duration(i+1)*time.Hour), []string{"--config", board})...))
	}
	awaitTime(t, 2*time.Hour, nodes...)
}

const (
	timeDropIn       = "/var/lib/keelson/config.d/time.toml"
	fakedEnvironment = "LD_PRELOAD=" + fakedLibrary + " FAKETIME_TIMESTAMP_FILE=" + fakedClock

	// showHardwareClock has the node's own view of /sys show a working one, whatever the workstation has.
	showHardwareClock = `mkdir /run/sys && mount --rbind /sys /run/sys && mount --make-rprivate /run/sys
mount -t tmpfs tmpfs /sys/class && ln -s /run/sys/class/* /sys/class && rm -f /sys/class/rtc
mkdir -p /sys/class/rtc/rtc0 && date +%s >/sys/class/rtc/rtc0/since_epoch
`
)

func restartKeelson(init osimage.Init) string {
	if init == osimage.OpenRC {
		return "rc-service keelson restart"
	}
	return "systemctl restart keelson"
}

func upWithClocks(t *testing.T, lab rig.Lab, init osimage.Init, offsets ...time.Duration) (nodes []scenario.Node) {
	t.Helper()
	board := scenario.File(t, "board.toml", timeSite)
	for i, offset := range offsets {
		nodes = append(nodes, scenario.Up(t, lab, fmt.Sprint("n", i+1),
			append(withClock(t, init, offset), "--config", board)...))
	}
	return nodes
}

func fakedOffset(offset time.Duration) string { return fmt.Sprintf("%+d", int64(offset.Seconds())) }

// withClock returns the options for a node whose chronyd has a clock that is off by this much.
func withClock(t *testing.T, init osimage.Init, offset time.Duration) []string {
	t.Helper()
	libraries, _ := filepath.Glob("/usr/lib/*/faketime/libfaketime.so.1")
	if len(libraries) == 0 {
		testenv.Skip(t, "this test needs libfaketime: run `sudo image/scripts/deps`")
	}
	faked := scenario.File(t, "faked", "export "+fakedEnvironment+"\n") + ":/etc/conf.d/keelson-chronyd"
	if init == osimage.Systemd {
		faked = scenario.File(t, "faked.conf", "[Service]\nEnvironment="+fakedEnvironment+"\n") +
			":/etc/systemd/system/keelson-chronyd.service.d/"
	}
	return []string{
		"--init", string(init), "--add", libraries[0] + ":" + fakedLibrary, "--add", faked,
		"--add", scenario.File(t, "offset", fakedOffset(offset)+"\n") + ":" + fakedClock,
	}
}

// askForTime runs chronyd as a client that sets nothing, on the workstation's clock.
func askForTime(server string) string {
	return "chronyd -Q -t 1 'server " + server + " iburst minpoll -2 maxsamples 1' 2>&1"
}

var clockIsWrongBy = regexp.MustCompile(`wrong by (\S+) seconds`)

// awaitTime waits until every node serves a time that is this far from the workstation's.
func awaitTime(t *testing.T, want time.Duration, nodes ...scenario.Node) {
	t.Helper()
	var offsets []float64
	scenario.Eventually(t, "the nodes to agree", func(ctx context.Context) error {
		offsets = nil
		for _, node := range nodes {
			said, _ := node.Rig.Run(ctx, "sh", "-c", askForTime("127.0.0.1"))
			match := clockIsWrongBy.FindStringSubmatch(said)
			if match == nil {
				return fmt.Errorf("%s serves no time: %s", node.Rig.Name, said)
			}
			seconds, _ := strconv.ParseFloat(match[1], 64)
			offsets = append(offsets, seconds-want.Seconds())
		}
		if max(slices.Max(offsets), -slices.Min(offsets)) > 0.1 {
			return fmt.Errorf("they are off by %.6f seconds", offsets)
		}
		return nil
	})
	t.Logf("the nodes serve the best clock's time, off by %.6f seconds", offsets)
}
