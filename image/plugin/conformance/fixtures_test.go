package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/serve"
)

// TestMain is also the worker and, under a fixture's name, that plugin.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "worker" {
		if err := Work(context.Background(), os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	name := filepath.Base(os.Args[0])
	if flaw, found := flaws()[name]; found {
		describe := func(setup *sdk.Setup, config fixtureConfig) ([]sdk.Component, error) {
			f := fixture{Component: sound(), setup: setup, config: config}
			flaw(&f)
			return []sdk.Component{f.Component}, nil
		}
		stateless := strings.HasPrefix(name, "stateless")
		serve.Plugin(sdk.Definition[fixtureConfig]{Name: name, Stateless: stateless, Components: describe})
	}
	os.Exit(m.Run())
}

type fixtureConfig struct{ Path string }

type fixture struct {
	sdk.Component
	setup  *sdk.Setup
	config fixtureConfig
}

const conf = "/etc/sensor.conf"

func sound() sdk.Component {
	return sdk.Component{
		Name: "sensor",
		Apply: func(ctx context.Context, host *sdk.Host) error {
			if err := host.WriteFile(conf, []byte("on"), 0o644); err != nil {
				return err
			}
			if err := host.State.Put(ctx, "mode", []byte("on")); err != nil {
				return err
			}
			return host.Services.Ensure(ctx, "sensord", "on")
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return host.CheckFile(ctx, conf, []byte("on"))
		},
	}
}

type step = func(context.Context, *sdk.Host) error

func beforeApply(extra func(*fixture) step) func(*fixture) {
	return func(f *fixture) {
		apply, first := f.Apply, extra(f)
		f.Apply = func(ctx context.Context, host *sdk.Host) error {
			if err := first(ctx, host); err != nil {
				return err
			}
			return apply(ctx, host)
		}
	}
}

func inApply(extra step) func(*fixture) { return beforeApply(func(*fixture) step { return extra }) }

func inCheck(extra step) func(*fixture) {
	return func(f *fixture) {
		f.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) { return sdk.Ready(), extra(ctx, host) }
	}
}

func runTrue(ctx context.Context, host *sdk.Host) error {
	_, err := host.Programs.Run(ctx, sdk.Program{Name: "true"})
	return err
}

func flaws() map[string]func(*fixture) {
	return map[string]func(*fixture){
		"sound":             func(*fixture) {},
		"stateless":         func(*fixture) {},
		"stateless-in-name": rememberApply,
		"declared":          func(f *fixture) { f.Apply, f.Check, f.Services = nil, nil, []string{"sensord"} },
		"absent-hardware":   func(f *fixture) { f.NotApplicable = "no sensor" },
		"cycle":             func(f *fixture) { f.Needs, f.Before = []string{sdk.ClusterDNS}, []string{sdk.Kubelet} },
		"describe-writes":   func(f *fixture) { _ = os.WriteFile(f.setup.Path("cache"), nil, 0o600) },
		"describes-by-pid":  func(f *fixture) { f.Modules = []string{fmt.Sprint("m", os.Getpid())} },
		"always-drifts": func(f *fixture) {
			f.Check = func(context.Context, *sdk.Host) (sdk.Status, error) { return sdk.Drifted("it is off"), nil }
		},
		"always-restarts": inApply(func(ctx context.Context, host *sdk.Host) error {
			return host.Services.Restart(ctx, "other")
		}),
		"writes-its-pid": inApply(func(_ context.Context, host *sdk.Host) error {
			return host.WriteFile("pid", fmt.Append(nil, os.Getpid()), 0o600)
		}),
		"check-writes-file": inCheck(func(_ context.Context, host *sdk.Host) error {
			return os.WriteFile(host.Path("seen"), nil, 0o600)
		}),
		"check-writes-host": inCheck(func(ctx context.Context, host *sdk.Host) error {
			return host.State.Put(ctx, "seen", nil)
		}),
		"always-runs":     inApply(runTrue),
		"check-runs":      inCheck(runTrue),
		"panics":          inApply(func(context.Context, *sdk.Host) error { panic("oops") }),
		"apply-retries":   inApply(retryForEver),
		"check-retries":   func(f *fixture) { f.Apply = nil; inCheck(retryForEver)(f) },
		"marks-too-early": inApply(markTooEarly),
		"leaves-a-lock":   inApply(leaveLock),
		"makes-a-key":     inApply(makeKey),
		"reads-a-file": inApply(func(ctx context.Context, host *sdk.Host) error {
			_, err := host.ReadFile(ctx, "/etc/licence")
			return err
		}),
		"forgets-root": beforeApply(func(f *fixture) step {
			return func(context.Context, *sdk.Host) error { return os.WriteFile(f.config.Path, nil, 0o600) }
		}),
		"tells-where": inApply(func(context.Context, *sdk.Host) error {
			network, _ := os.Readlink("/proc/self/ns/net")
			_, err := net.InterfaceByName("lo")
			return errors.Join(err, fmt.Errorf("user %d in %s", os.Geteuid(), network))
		}),
	}
}

func rememberApply(f *fixture) {
	applied := false
	inApply(func(context.Context, *sdk.Host) error { applied = true; return nil })(f)
	f.Check = func(context.Context, *sdk.Host) (sdk.Status, error) { return sdk.Status{Ready: applied}, nil }
}

func retryForEver(ctx context.Context, host *sdk.Host) error {
	for {
		if _, err := host.Facts.Node(ctx); err == nil {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func markTooEarly(ctx context.Context, host *sdk.Host) error {
	if _, err := host.State.Get(ctx, "installed"); !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	if err := host.State.Put(ctx, "installed", nil); err != nil {
		return err
	}
	return host.WriteFile("/firmware", nil, 0o600)
}

func leaveLock(ctx context.Context, host *sdk.Host) error {
	if err := os.Mkdir(host.Path("lock"), 0o700); err != nil {
		return err
	}
	_, err := host.Facts.Node(ctx)
	return errors.Join(err, os.Remove(host.Path("lock")))
}

func makeKey(ctx context.Context, host *sdk.Host) error {
	if _, err := host.ReadFile(ctx, "/key"); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return host.WriteFile("/key", []byte(rand.Text()), 0o600)
}
