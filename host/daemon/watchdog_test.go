package daemon_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/control"
)

// watchdog hands the test the host's answer to "are you alive?".
type watchdog struct {
	silence
	alive chan func(context.Context) bool
}

func (w watchdog) Watchdog(_ context.Context, alive func(context.Context) bool) { w.alive <- alive }

func TestAHostThatCannotBeAskedIsNotAlive(t *testing.T) {
	d := newDevice(t, installed{"core": misbehave.Well}, "[plugins.core]")
	w := watchdog{alive: make(chan func(context.Context) bool, 1)}
	d.notifier = w
	d.boot()
	d.expect("wait", 0)
	alive := <-w.alive
	if !alive(t.Context()) {
		t.Fatal("a ready host is not alive")
	}
	d.must(os.Remove(control.Socket(d.root)))
	if alive(t.Context()) {
		t.Fatal("a host with no socket is alive")
	}
}

func TestABootDoesNotWaitOutABestEffortPluginThatHangs(t *testing.T) {
	d := newDevice(t, installed{"core": misbehave.Well, "mute": misbehave.HangsInDescribe},
		"[plugins.core]\n[plugins.mute]\nrequired = false")
	d.boot()
	d.expect("wait", 0)
	d.eventuallySays("why mute", "did not describe itself in")
	d.expect("status", 0)
	// The log shows it without a stopwatch.
	if !strings.Contains(d.log.String(), "the boot goes on without it") {
		t.Fatal("the graph waited for the plugin's verdict")
	}
}
