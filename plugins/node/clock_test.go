package node

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/upgrade"
)

// fakeClock stands in for the kernel's, which no test may set.
type fakeClock struct {
	mu      sync.Mutex
	wall    time.Time
	up      time.Duration
	synced  bool
	refusal error
}

func (c *fakeClock) locked() func()        { c.mu.Lock(); return c.mu.Unlock }
func (c *fakeClock) now() time.Time        { defer c.locked()(); return c.wall }
func (c *fakeClock) uptime() time.Duration { defer c.locked()(); return c.up }
func (c *fakeClock) synchronised() bool    { defer c.locked()(); return c.synced }

func (c *fakeClock) set(_ *sdk.Host, to time.Time) error {
	defer c.locked()()
	if c.refusal == nil {
		c.wall = to
	}
	return c.refusal
}

func (c *fakeClock) pass(d time.Duration) { defer c.locked()(); c.wall, c.up = c.wall.Add(d), c.up+d }

func (c *fakeClock) jump(to time.Time, synced bool) {
	defer c.locked()()
	c.wall, c.synced = to, synced
}

func year(y int) time.Time { return time.Date(y, time.March, 1, 0, 0, 0, 0, time.UTC) }

type clockedDevice struct {
	*plugintest.Device
	*fakeClock
	t *testing.T
}

func newClockedDevice(t *testing.T, config string) clockedDevice {
	source := &fakeClock{}
	d := clockedDevice{plugintest.New(t, definition(network{}, source)), source, t}
	d.WriteFile(upgrade.ReleaseFile, `{"built": "2026-03-01T00:00:00Z"}`)
	d.Describe(config)
	return d
}

func (d clockedDevice) powerOn(at time.Time) {
	must(d.t, os.RemoveAll(d.Path(sdk.RunDir)))
	d.jump(at, false)
}

// settle wants the clock at a time, and returns the warnings.
func (d clockedDevice) settle(want time.Time) string {
	d.t.Helper()
	d.Converge(clockName)
	d.Converge("node-clock-record")
	if got := d.now(); !got.Equal(want) {
		d.t.Fatalf("the clock says %s, want %s", got, want)
	}
	return strings.Join(d.Check(clockName).Warnings, "\n")
}

func TestABootIn1970StartsFromTheFloor(t *testing.T) {
	d := newClockedDevice(t, "")
	d.powerOn(year(1970))
	wantText(t, d.settle(year(2026)), "not synchronised and may be behind: "+
		"it said 1970-03-01 00:00:00 UTC, and was set to 2026-03-01 00:00:00 UTC, when the image was built")

	d.pass(savePeriod)
	if status := d.Check("node-clock-record"); !status.Drifted {
		t.Fatalf("after an hour: %+v", status)
	}
	d.settle(year(2026).Add(savePeriod))
	d.powerOn(year(1970))
	wantText(t, d.settle(year(2026).Add(savePeriod)), "the last time that this device knew")

	d.powerOn(year(2027))
	if warnings := d.settle(year(2027)); warnings != "" {
		t.Fatalf("a working hardware clock gave %q", warnings)
	}
	d.WriteFile("/sys/class/rtc/rtc0/since_epoch", "42\n")
	wantText(t, d.settle(year(2027)), "the hardware clock is not set")
}

func TestTheFloorIsNotBeforeTheLastBootsContainers(t *testing.T) {
	d := newClockedDevice(t, "")
	d.powerOn(year(2027))
	d.settle(year(2027))
	later := year(2027).Add(savePeriod / 2)
	for name, made := range map[string]time.Time{
		"sandboxes/a": year(2027), "containers/b": later, "containers/faulty": year(2070),
	} {
		folder := d.Path("/var/lib/containerd/io.containerd.grpc.v1.cri/" + name)
		must(t, os.MkdirAll(folder, 0o700))
		must(t, os.Chtimes(folder, made, made))
	}
	d.powerOn(year(1970))
	wantText(t, d.settle(later), "when a container last changed")
}

func TestThereIsAFloorWithNoReleaseAndNoSavedTime(t *testing.T) {
	d := newClockedDevice(t, "")
	d.WriteFile(upgrade.ReleaseFile, "")
	if err := d.Host().State.Put(t.Context(), lastTimeKey, []byte("20")); err != nil {
		t.Fatal(err)
	}
	d.powerOn(year(1970))
	d.settle(time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC))
}

func TestAClockThatCannotBeSetBlocksTheNodeAndIsNamed(t *testing.T) {
	d := newClockedDevice(t, "")
	d.refusal = os.ErrPermission
	d.powerOn(year(1970))
	wantError(t, d.TryApply(clockName), "the clock says 1970-03-01 00:00:00 UTC, "+
		"which is before 2026-03-01 00:00:00 UTC, when the image was built")
	if d.Check(clockName).Ready {
		t.Fatal("ready below the floor")
	}
	wantText(t, strings.Join(d.Component("node-identity").Needs, " "), clockName)
}

func TestTheWaitForATimeServerIsBounded(t *testing.T) {
	d := newClockedDevice(t, `wait_for_time = "30s"`)
	d.powerOn(year(2027))
	for range 2 { // a restart of Keelson does not start the wait again
		d.Apply(clockName)
		wantWaiting(t, d.Check(clockName), "a time server")
		d.pass(15 * time.Second)
	}
	wantText(t, d.settle(year(2027).Add(30*time.Second)), "not synchronised")

	d.powerOn(year(1970))
	d.Apply(clockName)
	d.jump(year(2028), true)
	if warnings := d.settle(year(2028)); warnings != "" {
		t.Fatalf("a synchronised clock gave %q", warnings)
	}
}

func TestAClockThatJumps(t *testing.T) {
	d := newClockedDevice(t, "")
	d.powerOn(year(2039))
	d.settle(year(2039))
	// Someone corrects it, and the wrong saved time goes too.
	d.jump(year(2027), false)
	d.settle(year(2027))
	d.powerOn(year(1970))
	d.settle(year(2027))

	d.jump(year(1970), false)
	d.Apply("node-clock-record")
	if status := d.Check(clockName); !status.Drifted {
		t.Fatalf("back in 1970: %+v", status)
	}
	d.settle(year(2027))
}

func TestABootIn2070StartsFromTheFloor(t *testing.T) {
	d := newClockedDevice(t, "")
	d.powerOn(year(2070))
	wantText(t, d.settle(year(2026)), "it said 2070-03-01 00:00:00 UTC, and was set to 2026-03-01")

	// The limit moves with the saved time, so an image can run for any number of years.
	for _, y := range []int{2054, 2068} {
		d.powerOn(year(y))
		d.settle(year(y))
	}
	d.refusal = os.ErrPermission
	d.powerOn(year(2099))
	wantError(t, d.TryApply(clockName), "which is more than 15 years after 2068-03-01")
}

func TestARightClockIsKeptUnderAnOldImage(t *testing.T) {
	d := newClockedDevice(t, "")
	d.WriteFile("/sys/class/rtc/rtc0/since_epoch", fmt.Sprintln(year(2050).Unix()))
	d.powerOn(year(2050)) // with no saved time, as after a factory reset
	if warnings := d.settle(year(2050)); warnings != "" {
		t.Fatalf("a working hardware clock gave %q", warnings)
	}
}

func TestOnlyAWorkingHardwareClockIsNoGuess(t *testing.T) {
	for _, c := range []struct {
		name             string
		system, hardware int
		guessed          string
	}{
		{"it works", 2027, 2027, "false"},
		{"there is none", 2027, 0, "true"},
		{"it is below the floor", 1970, 1970, "true"},
		{"the init system has raised the time", 2027, 1970, "true"},
		{"the init system has lowered the time", 2027, 2070, "true"},
	} {
		d := newClockedDevice(t, "")
		if c.hardware != 0 {
			d.WriteFile("/sys/class/rtc/rtc0/since_epoch", fmt.Sprintln(year(c.hardware).Unix()))
		}
		d.powerOn(year(c.system))
		d.Converge(nodeclock.Component)
		if got := d.Check(clockName).Outputs[nodeclock.OutputGuessed]; got != c.guessed {
			t.Errorf("%s: guessed is %q", c.name, got)
		}
	}
}

func TestOnlyADevicesOwnClockIsSet(t *testing.T) {
	if ownsClock(&sdk.Host{Root: t.TempDir()}) || !ownsClock(&sdk.Host{Root: "/"}) {
		t.Fatal("the clock belongs to the device whose root is /")
	}
}
