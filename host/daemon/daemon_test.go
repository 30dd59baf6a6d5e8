package daemon_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/plugins/catalog"
)

type installed = map[string]misbehave.Behaviour

const twoFiles = `
[plugins.files.keep.base]
content = "1"
precious = true
[plugins.files.keep.top]
content = "2"
needs = ["base"]
`

func bootFiles(t *testing.T) *device {
	t.Helper()
	d := newDevice(t, nil, twoFiles)
	d.installFixture()
	d.boot()
	d.expect("wait", 0, "ready")
	return d
}

func TestBootsExplainsAndRepairs(t *testing.T) {
	d := bootFiles(t)
	d.expect("status", 0, "base", " top", "the device is ready")
	d.expect("why top", 0, "top is ready")
	d.expect("why tpo", cli.ExitFailure, "did you mean top?")
	d.expect("graph", 0, "<- base: needs base")
	d.expect("graph --dot", 0, `"base" -> "top" [label="needs base"`)
	d.expect("kubeconfig", cli.ExitFailure, "no kubeconfig yet")
	d.expect("status --bogus", cli.ExitUsage, "unknown flag")
	d.expect("bogus", cli.ExitUsage, "unknown command")

	d.must(os.Remove(d.path("/kept/base")))
	d.eventually("the file is back", func() bool { return d.kept("base") == "1" })
	if d.applies("base") != 2 || d.applies("top") != 1 {
		t.Errorf("base was applied %d times and top %d", d.applies("base"), d.applies("top"))
	}
}

func TestControlSocketIsPrivateAndTheHostSingle(t *testing.T) {
	d := bootFiles(t)
	for path, want := range map[string]os.FileMode{control.Socket(d.root): 0o600, d.path("/run/keelson"): 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	if err := daemon.Run(t.Context(), d.options()); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second host: %v", err)
	}
	d.expect("status", 0)
}

func TestCommandsWithoutAHost(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well, "b": misbehave.Well}, "[plugins.a]\n[plugins.b]\nneeds = ['a']")
	d.expect("status", cli.ExitNotRunning, "keelson is not running")
	d.expect("upgrade release.keelson", cli.ExitNotRunning, `"upgrade" is no built-in command`, "keelson is not running")
	d.expect("statsu", cli.ExitUsage, "Did you mean this?")
	d.expect("help status", 0, "Usage:")
	d.expect("completion bash", 0, "bash completion")
	d.expect("wait --timeout 1ms", cli.ExitNotReady, "gave up after 1ms")
	d.expect("validate", 0, "valid: 2 plugins, 2 components")
	d.expect("graph --json", 0, `"reason": "needs a"`)
	for tables, want := range map[string]string{
		"[plugins.a]\nneds = []": "/etc/keelson/config.toml:5: plugins.a.neds: unknown key",
		"[plugins.aa]":           "config.toml:4: plugins.aa: there is no plugin aa",
		"[plugins.a]\n[components.aa]\nstall = '1m'": "config.toml:5: components.aa: " +
			"no enabled plugin has this component",
		"[plugins.a]\nneeds = ['gone']":                          "it needs gone, which no enabled plugin provides",
		"[plugins.a]\nneeds = ['b']\n[plugins.b]\nneeds = ['a']": "a -> b (needs b) -> a (needs a)",
	} {
		d.configure(tables)
		d.expect("validate", cli.ExitFailure, want)
	}
}

func TestKilledPluginIsRestartedAndNoneOutlivesTheHost(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well}, "[plugins.a]")
	d.boot()
	d.expect("wait", 0)
	d.must(syscall.Kill(d.plugin("a").PID, syscall.SIGKILL))
	d.eventually("it is applied again", func() bool { return d.applies("a") > 1 })
	d.expect("wait", 0)
	d.expect("plugins", 0, "1.2.3", "running")
	d.expect("a-cat", 0, "some input")
	d.expect("help", 0, "Copies its input")
	plugin := d.plugin("a")
	if d.halt(); plugin.Restarts != 1 || misbehave.Alive(plugin.PID) {
		t.Errorf("%+v, alive: %t", plugin, misbehave.Alive(plugin.PID))
	}
}

func TestReloadTouchesOnlyWhatChanged(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well, "b": misbehave.Well, "c": misbehave.Well},
		"[plugins.a]\n[plugins.b]\n[plugins.c]")
	d.boot()
	d.expect("wait", 0)
	a, b, c := d.plugin("a"), d.plugin("b"), d.plugin("c")
	d.expect("reload", 0, "nothing has changed")

	d.configure("[plugins.a]\n[plugins.b]\nnote = 5")
	d.expect("reload", cli.ExitFailure, "refused", "config.toml:6: plugins.b.note")
	if d.expect("status", 0); d.plugin("c").PID != c.PID {
		t.Error("a refused config stopped a plugin")
	}

	d.configure("[plugins.a]\n[plugins.b]\nnote = 'new'")
	d.expect("reload", 0, "stopped plugin c", "no longer managing c", "applying b")
	d.expect("wait", 0)
	if d.applies("a") != 1 || d.applies("b") != 2 || d.plugin("b").PID != b.PID || misbehave.Alive(c.PID) {
		t.Errorf("a was applied %d times and b %d; c alive: %t", d.applies("a"), d.applies("b"), misbehave.Alive(c.PID))
	}

	misbehave.Install(t, d.path(catalog.PluginDir), "b", misbehave.IgnoresTerm)
	d.reloads <- syscall.SIGHUP
	d.eventually("the new b is applied", func() bool { return d.applies("b") > 2 })
	if d.plugin("a").PID != a.PID || d.plugin("b").PID == b.PID {
		t.Errorf("after replacing b: %+v", d.status().Plugins)
	}
}

func TestDescriptionFollowsTheFilesItWatches(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well}, "[plugins.a]\nfile = '/data/input'")
	d.write("/data/input", "")
	d.boot()
	d.expect("wait", 0)
	d.must(os.Remove(d.path("/data/input")))
	d.eventuallySays("status", "the last good description of plugin a stays in force", "/data/input is missing",
		"the device is ready")
	d.write("/data/input", "")
	d.eventually("the warning is gone", func() bool { return len(d.status().Warnings) == 0 })
}

func TestBrokenConfigFallsBackToTheLastGoodOne(t *testing.T) {
	d := bootFiles(t)
	d.eventually("the config is kept", func() bool {
		_, err := os.Stat(d.path("/var/lib/keelson/state/host/last-good-config.json"))
		return err == nil
	})
	d.configure(twoFiles + "[plugins.absent]")
	d.boot()
	d.expect("wait top", 0)
	d.expect("status", cli.ExitNotReady, "THE CONFIG IS BROKEN", "there is no plugin absent")

	d.configure("[plugins.files.keep.top]\nneeds = ['top']") // never ready, so never good
	d.boot()
	d.eventuallySays("why", "closes a cycle")
	for _, broken := range []string{"[plugins.files", "[plugins.files]\nkep = 1"} {
		d.configure(broken)
		d.boot()
		d.expect("wait top", 0)
		d.expect("status", 0, "THE CONFIG IS BROKEN", "config.toml:")
	}
	d.configure(twoFiles)
	if d.expect("reload", 0); len(d.status().Warnings) > 0 {
		t.Errorf("warnings: %v", d.status().Warnings)
	}
}

func TestBrokenFirstConfigRunsNothingUntilFixed(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well}, "[nod]")
	d.boot()
	d.eventuallySays("why", "config.toml:4", "keelson reload")
	d.expect("status", cli.ExitNotReady)
	d.configure("[plugins.a]")
	d.expect("reload", 0, "started plugin a")
	d.expect("wait", 0)
}

func TestRebootReasonReachesTheNextBoot(t *testing.T) {
	d := bootFiles(t)
	d.expect("restart-device new firmware", 0)
	d.boot()
	d.expect("wait", 0)
	d.expect("status", 0, "last boot: rebooted: new firmware")
	d.expect("boots", 0, "rebooted: new firmware")
}

func TestPauseOutlastsAReboot(t *testing.T) {
	d := bootFiles(t)
	d.expect("pause top", 0, "paused top")
	d.write("/kept/top", "by hand")
	d.boot()
	d.eventuallySays("why top", `top is paused until "keelson resume top"`)
	if d.kept("top") != "by hand" {
		t.Error("a paused component was repaired")
	}
	d.expect("resume top", 0, "resumed top")
	if d.expect("wait", 0); d.kept("top") != "2" {
		t.Error("a resumed component was not repaired")
	}
}

func TestRemovalGoesDependentsFirstAndResumesAfterAReboot(t *testing.T) {
	d := bootFiles(t)
	d.expect("remove base", cli.ExitFailure, "base cannot be removed, and nothing has changed: it holds data")
	d.expect("remove base --delete-data --dry-run", 0, "in this order: top, base")
	d.write("/kept/top.busy", "")
	d.expect("remove base --delete-data --timeout 1s", cli.ExitNotReady)
	d.boot()
	d.eventuallySays("why top", "waiting for its user to let go")
	if d.kept("base") == "" {
		t.Fatal("base went before its dependent")
	}
	d.must(os.Remove(d.path("/kept/top.busy")))
	d.eventuallySays("why base", "it was removed")
	d.boot()
	if d.expect("wait", 0); d.kept("base")+d.kept("top") != "" {
		t.Error("a file is left, or came back")
	}
	d.expect("wait base", cli.ExitNotReady, "it was removed")
	d.expect("resume files", 0, "resumed base, top")
	if d.expect("wait top", 0); d.kept("base")+d.kept("top") != "12" {
		t.Error("resuming did not install again")
	}
}
