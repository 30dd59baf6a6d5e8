package plugins_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

// beHost runs the plugin "parent", prints its PID and its child's, and waits.
func beHost(dir, runDir string) {
	supervisor := must(plugins.NewSupervisor(plugins.Options{Dir: dir, RunDir: runDir, Workstation: true}))
	process := supervisor.Start("parent", plugins.Limits{})
	component := must(process.Describe(context.Background(), &sdk.Setup{Config: []byte("{}")}))[0]
	status, _ := component.Check(context.Background(), &sdk.Host{})
	fmt.Println(process.Status().PID, cmp.Or(status.Outputs["child"], "0"))
	time.Sleep(10 * time.Minute)
	os.Exit(1)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAKilledHostLeavesNothingBehind(t *testing.T) {
	for name, behaviour := range map[string]misbehave.Behaviour{
		"running": misbehave.LeavesChildren, "frozen": misbehave.LeavesChildren,
		"not watching its lifeline": misbehave.HugeReply,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			misbehave.Install(t, r.options.Dir, "parent", behaviour)
			runDir := misbehave.RunDir(t)
			host := exec.CommandContext(t.Context(), must(os.Executable()), "-be-host", r.options.Dir, runDir)
			stdout := must(host.StdoutPipe())
			r.ok(host.Start())
			var plugin, child int
			r.ok(second(fmt.Fscan(stdout, &plugin, &child)))
			if name == "frozen" {
				r.ok(syscall.Kill(plugin, syscall.SIGSTOP))
			}
			r.ok(host.Process.Kill())
			r.ok(second(host.Process.Wait()))
			r.dies(plugin)
			r.dies(child)

			stale := must(filepath.Glob(runDir + "/plugins/*/*"))
			defer must(plugins.NewSupervisor(plugins.Options{RunDir: runDir})).Close()
			if left := must(filepath.Glob(runDir + "/plugins/*")); len(stale) != 2 || len(left) > 0 {
				t.Errorf("of the sockets %q, the next host left %q", stale, left)
			}
		})
	}
}

func TestARunFolderThatCannotBeUsed(t *testing.T) {
	r := newRig(t)
	for runDir, want := range map[string]string{
		r.options.RunDir: "another Keelson runs its plugins",
		filepath.Join(t.TempDir(), strings.Repeat("x", 70)): "too long for a Unix socket",
	} {
		_, err := plugins.NewSupervisor(plugins.Options{RunDir: runDir})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheLongestRunFolderWorks(t *testing.T) {
	r := newRig(t, func(o *plugins.Options) { o.RunDir += "/" + strings.Repeat("x", 60-len(o.RunDir)) })
	r.ok(second(r.start("good", misbehave.Well).Info(t.Context())))
}

func TestDiscover(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"node", "kube-vip", "README.md", ".hidden", "node~"} {
		misbehave.Install(t, dir, name, misbehave.NotAProgram)
	}
	if err := errors.Join(os.Mkdir(dir+"/folder", 0o700), os.Symlink("gone", dir+"/dangling")); err != nil {
		t.Fatal(err)
	}
	if got, want := must(plugins.Discover(dir)), []string{"dangling", "kube-vip", "node"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := must(plugins.Discover(dir + "/absent")); got != nil {
		t.Errorf("a missing folder has %q", got)
	}
}

func (r *rig) refused(name string, limits plugins.Limits, want string) {
	r.Helper()
	process := r.Start(name, limits)
	r.down(process, second(process.Info(r.Context())), want)
}

func TestFilesThatMayNotBeRun(t *testing.T) {
	r := newRig(t)
	r.refused("absent", plugins.Limits{}, "is not installed")
	r.refused("../up", plugins.Limits{}, "needs a name of")
	r.ok(os.WriteFile(r.options.Dir+"/plain", nil, 0o600))
	r.refused("plain", plugins.Limits{}, "is not an executable file")

	process := r.start("good", misbehave.Well)
	r.ok(second(process.Info(t.Context())))
	sum := process.Status().SHA256
	r.refused("good", plugins.Limits{SHA256: strings.Repeat("0", 64)}, "its sha256 is "+sum+" and the board pins 0000")
	r.ok(second(r.Start("good", plugins.Limits{SHA256: strings.ToUpper(sum)}).Info(t.Context())))
}

func TestOnlyRootMayBeAbleToChangeAPlugin(t *testing.T) {
	testenv.Root(t)
	r := newRig(t, func(o *plugins.Options) { o.Dir, o.Workstation = misbehave.RunDir(t), false })
	elsewhere := misbehave.RunDir(t)
	target := elsewhere + "/good"
	misbehave.Install(t, elsewhere, "good", misbehave.Well)
	r.ok(os.Symlink("../"+filepath.Base(elsewhere)+"/good", r.options.Dir+"/good"))
	r.ok(second(r.Start("good", plugins.Limits{}).Info(t.Context())))

	for _, path := range []string{target, elsewhere, r.options.Dir} {
		r.ok(os.Chmod(path, 0o757))
		r.refused("good", plugins.Limits{}, "others can write to "+path+";")
		r.ok(errors.Join(os.Chmod(path, 0o755), os.Chown(path, 1234, 0)))
		r.refused("good", plugins.Limits{}, path+" belongs to user 1234")
		r.ok(os.Chown(path, 0, 0))
	}
}
