package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/sdk/private/durable"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func worker() []string { return []string{"/proc/self/exe", "worker"} }

func fixtureOptions(t *testing.T, name string) Options {
	self, err := os.Executable()
	must(t, err)
	plugin := filepath.Join(t.TempDir(), name)
	must(t, os.Symlink(self, plugin))
	return Options{Plugin: plugin, Worker: worker()}
}

func run(t *testing.T, options Options) Report {
	t.Helper()
	report, err := Run(t.Context(), options)
	if errors.Is(err, errNoIsolation) {
		testenv.Skip(t, "%v: allow user namespaces", err)
	}
	must(t, err)
	t.Log(strings.Join(report.Lines(), "\n"))
	return report
}

func want(t *testing.T, report Report, rule Rule, outcome Outcome, detail string) {
	t.Helper()
	matches := func(r Result) bool { return r.Rule == rule && strings.Contains(r.Detail, detail) }
	if !slices.ContainsFunc(report.With(outcome), matches) {
		t.Errorf("want %q to be %s with %q", rule, outcome, detail)
	}
}

func file(t *testing.T, dir, name, content string) string {
	t.Helper()
	must(t, durable.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	return filepath.Join(dir, name)
}

func TestASoundPluginPassesEveryRule(t *testing.T) {
	report := run(t, fixtureOptions(t, "sound"))
	if len(report.With(Passed)) != 9 || len(report.Results) != 9 {
		t.Error("want nine passes")
	}
	want(t, report, Killable, Passed, "killed at 4 of 4 steps")
	want(t, run(t, fixtureOptions(t, "stateless")), Stateless, Passed, "")
}

func TestEachFlawBreaksItsOwnRule(t *testing.T) {
	for name, c := range map[string]struct {
		rule   Rule
		detail string
	}{
		"cycle":             {Describes, "cycle"},
		"describe-writes":   {NoSideEffects, "/cache"},
		"describes-by-pid":  {Repeatable, "sensor.Modules"},
		"panics":            {Applies, "oops"},
		"always-restarts":   {Idempotent, "restart other"},
		"writes-its-pid":    {Idempotent, "after a restart, it changed: /pid"},
		"check-writes-file": {ReadOnlyCheck, "/seen"},
		"check-writes-host": {ReadOnlyCheck, "must change nothing"},
		"check-runs":        {ReadOnlyCheck, "Programs.Run is refused"},
		"always-drifts":     {BecomesReady, "it is off"},
		"apply-retries":     {Cancellable, "Apply was cancelled before Facts.Node"},
		"check-retries":     {Cancellable, "Check was cancelled before Facts.Node"},
		"marks-too-early":   {Killable, "after State.Put (step 3) and applied again, it ended up different in: /firmware"},
		"stateless-in-name": {Stateless, "in a new process, Check differs in: Ready"},
		"leaves-a-lock":     {Killable, "could not finish"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := fixtureOptions(t, name)
			if c.rule == Cancellable {
				options.Grace = 100 * time.Millisecond
			}
			report := run(t, options)
			want(t, report, c.rule, Failed, c.detail)
			for _, failure := range report.With(Failed) {
				if failure.Rule != c.rule && !strings.Contains(failure.Detail, c.detail) {
					t.Errorf("%q failed too", failure.Rule)
				}
			}
		})
	}
}

func TestWhatWasNotExercisedDoesNotPass(t *testing.T) {
	report := run(t, fixtureOptions(t, "declared"))
	for _, rule := range []Rule{ReadOnlyCheck, Cancellable, Killable} {
		want(t, report, rule, Untested, "")
	}
	want(t, run(t, fixtureOptions(t, "absent-hardware")), Describes, Blocked, "no sensor")
	want(t, run(t, fixtureOptions(t, "reads-a-file")), Killable, Blocked, "Apply failed")
}

func TestOnlyTheRootsOwnProgramsRun(t *testing.T) {
	options := fixtureOptions(t, "always-runs")
	want(t, run(t, options), Applies, Blocked, "a script that stands in for it, at /usr/bin/true")
	options.Root = t.TempDir()
	must(t, os.Chmod(file(t, options.Root, "usr/bin/true", "#!/bin/sh\n"), 0o755))
	report := run(t, options)
	want(t, report, Idempotent, Failed, "run true")
	want(t, report, Killable, Passed, "killed at 6 of 6 steps")
}

func TestAKeyMayDifferFromRunToRun(t *testing.T) {
	want(t, run(t, fixtureOptions(t, "makes-a-key")), Killable, Passed, "contents of /key")
}

func TestTheRootIsCopiedAndLeftAlone(t *testing.T) {
	options := fixtureOptions(t, "reads-a-file")
	options.Root = t.TempDir()
	file(t, options.Root, "etc/licence", "")
	before := files(options.Root, true)
	want(t, run(t, options), Killable, Passed, "")
	if changed := before.differences(files(options.Root, true)); len(changed) > 0 {
		t.Errorf("the run changed %q", changed)
	}
}

func TestAWriteOutsideRootIsStopped(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	options := fixtureOptions(t, "forgets-root")
	options.NeedIsolation = true
	options.Config = file(t, t.TempDir(), "board.toml", fmt.Sprintf("plugins.forgets-root.path = %q", outside))
	want(t, run(t, options), Applies, Failed, "host.Path")
	if _, err := os.Stat(outside); err == nil {
		t.Error("the file was written")
	}
}

func TestThePluginHasANetworkOfItsOwn(t *testing.T) {
	ours, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	options := fixtureOptions(t, "tells-where")
	options.NeedIsolation = true
	report := run(t, options)
	want(t, report, Applies, Blocked, "user 0 in net:")
	if strings.Contains(strings.Join(report.Lines(), ""), ours) {
		t.Errorf("it ran in %s", ours)
	}
}

func TestWithoutNamespacesThePluginIsNotRoot(t *testing.T) {
	dir, err := newWorkspace(fixtureOptions(t, "tells-where").Plugin, "")
	must(t, err)
	defer dir.remove()
	cfg, err := config.Load(config.Sources{Root: dir.root()})
	must(t, err)
	report, err := job{Dir: dir, Plugin: "tells-where", Config: cfg.Snapshot()}.runIn(t.Context(), worker())
	must(t, err)
	user := os.Geteuid()
	if user == 0 {
		user = nobody
	}
	want(t, report, Applies, Blocked, fmt.Sprintf("user %d in", user))
}

func TestBadInputIsExplained(t *testing.T) {
	options := fixtureOptions(t, "sound")
	options.Config = file(t, t.TempDir(), "board.toml", "[plugins.sound]\npth = 'x'\n")
	want(t, run(t, options), Describes, Failed, "board.toml:2")

	script := file(t, t.TempDir(), "script", "#!/bin/sh\necho hello\n")
	for complaint, options := range map[string]Options{
		"not an executable":    {Plugin: script},
		"find the plugin":      {Plugin: script + "-gone"},
		"the check's own":      {Plugin: options.Plugin, Root: os.TempDir()},
		"script is not a fold": {Plugin: options.Plugin, Root: script},
	} {
		if _, err := Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want %q", err, complaint)
		}
	}
	must(t, os.Chmod(script, 0o755))
	want(t, run(t, Options{Plugin: script, Worker: worker()}), Describes, Failed, "not a Keelson plugin")
}
