package plugins_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

func TestAPluginThatCannotStartIsExplainedAndHarmsNoOther(t *testing.T) {
	for behaviour, want := range map[misbehave.Behaviour]string{
		misbehave.NotAProgram:       "is not a program",
		misbehave.OtherArchitecture: "is built for ia_64, but this machine is " + runtime.GOARCH,
		misbehave.NotAPlugin:        `printed "usage: frobnicate FILE" in place of a handshake`,
		misbehave.PrintsFirst:       `printed "starting up" in place of a handshake`,
		misbehave.OtherProtocol:     "speaks protocol version 99, but this Keelson speaks version 1",
		misbehave.ExitsAtStart:      `exited with status 3 after printing "no licence file"`,
		misbehave.WrongName:         `calls itself "impostor"`,
		misbehave.DeadSocket:        "does not serve gRPC on the socket",
	} {
		t.Run(string(behaviour), func(t *testing.T) {
			r := newRig(t)
			bad, good := r.start("bad", behaviour), r.start("good", misbehave.Well)
			_, err := bad.Info(t.Context())
			r.down(bad, err, want)
			r.ok(r.describe(good, `{}`).Apply(t.Context(), &sdk.Host{}))
			if changed := <-r.changes; changed != "bad" {
				t.Errorf("Changed named %s", changed)
			}
		})
	}
}

func TestASilentStartIsCutShort(t *testing.T) {
	r := newRig(t, func(o *plugins.Options) { o.Timing.Start = 100 * time.Millisecond })
	process := r.start("mute", misbehave.NoHandshake)
	_, err := process.Describe(t.Context(), &sdk.Setup{})
	r.down(process, err, "did not send its handshake within 100ms")
}

func TestAHangInInfoIsCutShort(t *testing.T) {
	r := newRig(t, retrying, func(o *plugins.Options) { o.Timing.Start = time.Second })
	r.start("mute", misbehave.HangsInInfo)
	r.logged("plugin mute did not answer Info within 1s") // a slow handshake is tried again
}

func TestAHungCallIsKilledOnceCancelled(t *testing.T) {
	host := &sdk.Host{}
	calls := map[misbehave.Behaviour]func(context.Context, sdk.Component) error{
		misbehave.HangsInApply:  func(ctx context.Context, c sdk.Component) error { return c.Apply(ctx, host) },
		misbehave.HangsInRender: func(ctx context.Context, c sdk.Component) error { return second(c.Render(ctx, host)) },
		misbehave.HangsInCheck:  func(ctx context.Context, c sdk.Component) error { return second(c.Check(ctx, host)) },
		misbehave.HangsInStop:   func(ctx context.Context, c sdk.Component) error { return c.Stop(ctx, host) },
		misbehave.HangsInGuard: func(ctx context.Context, c sdk.Component) error {
			return c.Guard(ctx, host, sdk.Disruption{})
		},
		misbehave.HangsInRemove: func(ctx context.Context, c sdk.Component) error {
			return second(c.Remove(ctx, host, sdk.Removal{}))
		},
		misbehave.HangsInCommand: func(ctx context.Context, c sdk.Component) error {
			return c.Commands[0].Run(ctx, host, sdk.Invocation{})
		},
		misbehave.HangsInDescribe: nil,
	}
	for behaviour, call := range calls {
		t.Run(string(behaviour), func(t *testing.T) {
			r := newRig(t, func(o *plugins.Options) { o.Timing.Cancel = 50 * time.Millisecond })
			process := r.start("stuck", behaviour)
			r.ok(second(process.Info(t.Context())))
			pid := process.Status().PID
			ctx, cancel := context.WithCancel(t.Context())
			returned := make(chan error)
			if call == nil {
				go func() { returned <- second(process.Describe(ctx, &sdk.Setup{})) }()
			} else {
				component := r.describe(process, `{}`)
				go func() { returned <- call(ctx, component) }()
			}
			r.logged("hanging")
			cancel()
			err := <-returned
			if misbehave.Alive(pid) || !errors.Is(err, context.Canceled) {
				t.Errorf("the call returned %v, and its process is alive: %t", err, misbehave.Alive(pid))
			}
			r.down(process, err, "did not return within 50ms of being cancelled")
		})
	}
}

func second[T any](_ T, err error) error { return err }

func TestADeathDuringACallIsExplained(t *testing.T) {
	for behaviour, want := range map[misbehave.Behaviour]string{
		misbehave.Crashes:      `crashed with "panic: out of widgets"`,
		misbehave.ExitsInApply: "exited with status 3",
		misbehave.Freezes:      "is frozen",
		misbehave.Leaks:        "over its limit of 64 MiB",
	} {
		t.Run(string(behaviour), func(t *testing.T) {
			r := newRig(t, func(o *plugins.Options) {
				if behaviour == misbehave.Freezes {
					o.Timing.Probe = 2 * time.Second
				}
			})
			misbehave.Install(t, r.options.Dir, "bad", behaviour)
			process := r.Start("bad", plugins.Limits{Memory: 64 << 20})
			component := r.describe(process, `{}`)
			pid := process.Status().PID
			r.down(process, component.Apply(t.Context(), &sdk.Host{}), want)
			r.down(process, second(component.Check(t.Context(), &sdk.Host{})), want)
			r.dies(pid)
		})
	}
}

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	r := newRig(t)
	component := r.describe(r.start("bad", misbehave.Panics), `{"note": "still here"}`)
	err := component.Apply(t.Context(), &sdk.Host{})
	if err == nil || !strings.HasPrefix(err.Error(), "Apply panicked at plugin.go:") ||
		!strings.HasSuffix(err.Error(), "out of widgets") {
		t.Errorf("got %v", err)
	}
	if note := r.output(component, "note"); note != "still here" {
		t.Errorf("got note %q", note)
	}
	r.logged("goroutine ")
}

func TestAHugeReplyIsRefused(t *testing.T) {
	r := newRig(t)
	component := r.describe(r.start("bad", misbehave.HugeReply), `{}`)
	_, err := component.Check(t.Context(), &sdk.Host{})
	if err == nil ||
		!strings.HasPrefix(err.Error(), "plugin bad: a message exceeds the protocol's limit of 32 MiB (grpc: received") {
		t.Errorf("got %v", err)
	}
	r.ok(component.Apply(t.Context(), &sdk.Host{}))
}

func TestAFloodIsDroppedAndCallsGoOn(t *testing.T) {
	r := newRig(t)
	component := r.describe(r.start("loud", misbehave.Floods), `{"note": "heard"}`)
	r.logged("loud: the plugin prints too much")
	if note := r.output(component, "note"); note != "heard" {
		t.Errorf("got note %q", note)
	}
}

func TestAPluginThatKeepsExitingIsRetriedUntilItIsFixed(t *testing.T) {
	r := newRig(t, retrying)
	process := r.start("flaky", misbehave.ExitsAtStart)
	r.eventually("restarts", func() bool { return process.Status().Restarts >= 4 })
	if count := strings.Count(r.log.String(), "[ERROR]"); count != 1 {
		t.Errorf("one fault was logged %d times", count)
	}
	misbehave.Install(t, r.options.Dir, "flaky", misbehave.Well)
	r.restarted(process, 0)
	if fault := process.Fault(); fault != "" {
		t.Errorf("got fault %q", fault)
	}
	<-r.changes // down
	<-r.changes // and back
}
