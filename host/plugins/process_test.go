package plugins_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestStatusAndLogOfAHealthyPlugin(t *testing.T) {
	r := newRig(t)
	process := r.start("good", misbehave.Well)
	r.ok(r.describe(process, `{"component": "widget"}`).Apply(t.Context(), &sdk.Host{}))
	content, err := os.ReadFile(filepath.Join(r.options.Dir, "good"))
	r.ok(err)
	got := process.Status()
	want := plugins.Status{
		Name: "good", Version: "1.2.3", Protocol: 1, SHA256: fmt.Sprintf("%x", sha256.Sum256(content)),
		PID: got.PID, Memory: got.Memory, Running: true,
	}
	if got != want || !misbehave.Alive(got.PID) || got.Memory == 0 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.logged(fmt.Sprintf("[INFO]  widget: applying: pid=%d\n", got.PID))
}

func TestAPluginReachesTheHostOfItsCall(t *testing.T) {
	r := newRig(t)
	device := memhost.New(t.TempDir())
	r.ok(r.describe(r.start("good", misbehave.Well), `{"remember": "blue"}`).Apply(t.Context(), device.Host()))
	if value := device.State.Value("remembered"); value != "blue" {
		t.Errorf("got %q", value)
	}
}

func TestComponentsOutliveARestartWithTheLastGoodConfig(t *testing.T) {
	r := newRig(t, retrying)
	process := r.start("good", misbehave.Well)
	component := r.describe(process, `{"note": "first"}`)
	r.describe(process, `{"note": "second"}`)
	_, err := process.Describe(t.Context(), &sdk.Setup{Config: json.RawMessage(`{"note": 3}`)})
	if _, ok := errors.AsType[sdk.Problems](err); !ok || r.output(component, "note") != "second" {
		t.Fatalf("a bad config gave %v, and note %q", err, r.output(component, "note"))
	}
	pid := process.Status().PID
	r.ok(syscall.Kill(pid, syscall.SIGKILL))
	r.restarted(process, pid)
	if note := r.output(component, "note"); note != "second" || process.Status().Restarts != 1 {
		t.Errorf("got note %q and %+v", note, process.Status())
	}
	r.logged("plugin good was killed by SIGKILL")
}

func TestARefusedReplayIsFixedByTheNextDescribe(t *testing.T) {
	r := newRig(t, retrying)
	file := filepath.Join(r.options.Dir, "needed.txt")
	r.ok(os.WriteFile(file, nil, 0o600))
	process := r.start("good", misbehave.Well)
	component := r.describe(process, `{"file": "/needed.txt"}`)
	pid := process.Status().PID
	r.ok(errors.Join(os.Remove(file), syscall.Kill(pid, syscall.SIGKILL)))
	r.restarted(process, pid)
	r.down(process, component.Apply(t.Context(), &sdk.Host{}), "now refuses its config: /needed.txt is missing")

	setup := &sdk.Setup{Root: r.options.Dir, Config: json.RawMessage(`{"file": "/other.txt"}`)}
	_, err := process.Describe(t.Context(), setup)
	if err == nil || !slices.Equal(setup.Watched(), []string{"/other.txt"}) {
		t.Errorf("a refusal gave %v and watched %q", err, setup.Watched())
	}
	r.describe(process, `{}`)
	r.ok(component.Apply(t.Context(), &sdk.Host{}))
	if fault := process.Fault(); fault != "" {
		t.Errorf("got fault %q", fault)
	}
}

func TestAFrozenIdlePluginIsRestarted(t *testing.T) {
	r := newRig(t, retrying, func(o *plugins.Options) { o.Timing.Probe = 100 * time.Millisecond })
	process := r.start("good", misbehave.Well)
	r.ok(second(process.Info(t.Context())))
	pid := process.Status().PID
	r.ok(syscall.Kill(pid, syscall.SIGSTOP))
	r.restarted(process, pid)
	r.logged("plugin good was killed because it is frozen")
}

func TestStopEndsAPluginThatIgnoresSIGTERM(t *testing.T) {
	r := newRig(t, func(o *plugins.Options) { o.Timing.Terminate = 50 * time.Millisecond })
	process := r.start("deaf", misbehave.IgnoresTerm)
	component := r.describe(process, `{}`)
	pid := process.Status().PID
	process.Stop()
	if misbehave.Alive(pid) || len(r.changes) > 0 {
		t.Errorf("alive: %t; changes: %d", misbehave.Alive(pid), len(r.changes))
	}
	r.down(process, component.Apply(t.Context(), &sdk.Host{}), "has been stopped")
}

func TestChildrenGoWithTheirPlugin(t *testing.T) {
	r := newRig(t, retrying)
	process := r.start("parent", misbehave.LeavesChildren)
	component := r.describe(process, `{}`)
	pid, child := process.Status().PID, r.childOf(component)
	r.ok(syscall.Kill(pid, syscall.SIGKILL))
	r.dies(child)
	r.restarted(process, pid)
	child = r.childOf(component)
	r.Close()
	r.dies(child)
}

func TestStartingAgainNeverMakesTwoCopies(t *testing.T) {
	r := newRig(t, func(o *plugins.Options) { o.Timing.Terminate = 300 * time.Millisecond })
	old := r.start("deaf", misbehave.IgnoresTerm)
	r.ok(second(old.Info(t.Context())))
	pid := old.Status().PID
	if old.Outdated() {
		t.Error("outdated from the start")
	}
	replacement := r.start("deaf", misbehave.Well)
	r.ok(second(replacement.Info(t.Context())))
	if misbehave.Alive(pid) || !old.Outdated() || replacement.Outdated() {
		t.Errorf("old alive: %t; outdated: %t and %t", misbehave.Alive(pid), old.Outdated(), replacement.Outdated())
	}
	if sockets, _ := filepath.Glob(r.options.RunDir + "/plugins/*"); len(sockets) != 1 {
		t.Errorf("got socket folders %q", sockets)
	}
}

func TestTheHostsSecretsStayOutOfTheEnvironment(t *testing.T) {
	t.Setenv("KEELSON_CLUSTER_TOKEN", "secret")
	t.Setenv("NO_PROXY", "kept")
	r := newSerialRig(t)
	process := r.start("good", misbehave.Well)
	r.ok(second(process.Info(t.Context())))
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", process.Status().PID))
	r.ok(err)
	text := string(environment)
	if strings.Contains(text, "KEELSON_CLUSTER_TOKEN") || !strings.Contains(text, "NO_PROXY=kept") {
		t.Error("the environment has the token, or lacks the proxy setting")
	}
}
