package daemon_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/operator/hooks"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/serve"
)

// The plugin "motor" stands in for an engine with no pods. It notes each Apply and Stop in /diary.
func serveMotor() {
	if filepath.Base(os.Args[0]) != "motor" {
		return
	}
	noting := func(c sdk.Component) sdk.Component {
		c.Apply = func(_ context.Context, host *sdk.Host) error { return note(host, "+"+c.Name) }
		c.Stop = func(ctx context.Context, host *sdk.Host) error {
			err := note(host, "-"+c.Name)
			if _, absent := os.Stat(host.Path("/hang")); absent == nil {
				<-ctx.Done()
			}
			return err
		}
		return c
	}
	serve.Plugin(sdk.Definition[struct{}]{Name: "motor", Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) {
		return []sdk.Component{
			noting(sdk.Component{Name: "fuel"}),
			noting(sdk.Component{
				Name: "motor", Provides: []string{sdk.Kubelet}, Needs: []string{"fuel"}, Services: []string{"motor"},
			}),
			noting(sdk.Component{Name: "lamp", After: []string{sdk.Kubelet}}),
		}, nil
	}})
	os.Exit(0)
}

// note appends, since one component's Apply may run beside another's Stop.
func note(host *sdk.Host, entry string) error {
	diary, err := os.OpenFile(host.Path("/diary"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = diary.WriteString(entry + "\n")
	return errors.Join(err, diary.Close())
}

func newMotor(t *testing.T) *device {
	d := newDevice(t, nil, "[plugins.motor]\n")
	d.installMotor()
	d.boot()
	d.expect("wait", 0)
	d.wantDiary("+fuel +motor +lamp")
	return d
}

func (d *device) installMotor() {
	self, err := os.Executable()
	d.must(err)
	script := "#!/bin/bash\nexec -a motor '" + self + "'\n"
	d.must(durable.WriteFile(d.path(catalog.PluginDir+"/motor"), []byte(script), 0o755))
}

func (d *device) diary() string {
	diary, _ := os.ReadFile(d.path("/diary"))
	return strings.Join(strings.Fields(string(diary)), " ")
}

// wantDiary also empties it.
func (d *device) wantDiary(want string) {
	d.Helper()
	if got := d.diary(); got != want {
		d.Fatalf("got %q, want %q", got, want)
	}
	d.write("/diary", "")
}

func (d *device) hook(name, script string) {
	script = "#!/bin/sh\necho " + name + " >>" + d.path("/diary") + "\n" + script
	d.must(durable.WriteFile(d.path(hooks.Dir+"/"+name), []byte(script), 0o755))
}

// restartHost keeps the boot.
func (d *device) restartHost() {
	d.boots--
	d.boot()
}

func TestStopLastsUntilStartAndRunsNoHook(t *testing.T) {
	d := newMotor(t)
	d.hook("hook", "")
	d.expect("stop", 0, "stopping service motor", "stopped until")
	d.wantDiary("-lamp -motor")
	d.expect("why lamp", 0, `motor is stopped until "keelson start"`)
	d.expect("resume motor", 0, "nothing to resume")
	d.boot()
	d.expect("wait fuel", 0)
	d.expect("status", cli.ExitNotReady, `stopped until "keelson start"`)
	d.expect("start", 0, "ready")
	d.expect("start", 0, "ready")
	d.wantDiary("+fuel +motor +lamp")
}

func TestTheNextHostFinishesAStop(t *testing.T) {
	d := newMotor(t)
	d.write("/hang", "")
	go d.keelson("stop")
	d.eventually("the stop has begun", func() bool { return d.diary() == "-lamp" })
	d.halt()
	d.must(os.Remove(d.path("/hang")))
	d.restartHost()
	d.eventually("the stop is finished", func() bool { return strings.Contains(d.diary(), "-motor") })
}

func TestRestartRunsTheHooksInOrderWhileTheEngineIsDown(t *testing.T) {
	d := newMotor(t)
	d.hook("20-second", "")
	d.hook("10-first", "printf '%s-%s' planted secret")
	d.hook("10-first~", "")
	d.write(hooks.Dir+"/README", "")
	d.expect("restart", 0, "  planted-secret", "passing over /etc/keelson/hooks.d/README", "ready")
	d.wantDiary("-lamp -motor 10-first 20-second +motor +lamp")
	if strings.Contains(d.log.String(), "planted-secret") {
		t.Error("a hook's output is in the log")
	}

	d.hook("10-first", "exit 7")
	d.expect("restart", cli.ExitFailure, "hook 10-first failed: exit status 7", "starting all the same")
	d.expect("wait", 0)
	d.wantDiary("-lamp -motor 10-first 20-second +motor +lamp")

	d.hook("10-first", "sleep 600")
	d.must(os.Remove(d.path(hooks.Dir + "/20-second")))
	d.must(durable.WriteFile(d.path(hooks.Dir+"/30-windows"), []byte("#!/bin/sh\r\n"), 0o755))
	d.expect("restart --hook-timeout 2s", cli.ExitFailure, "hook 10-first was killed after 2s", "30-windows cannot be run")
	d.expect("wait", 0)
}

func TestAfterACrashInARestartNoHookRuns(t *testing.T) {
	d := newMotor(t)
	d.hook("first", "sleep 600")
	d.hook("second", "")
	go d.keelson("restart", "--hook-timeout=1h")
	d.eventually("the first hook runs", func() bool { return strings.Contains(d.diary(), "first") })
	d.restartHost()
	d.expect("wait", 0)
	d.wantDiary("-lamp -motor first +fuel +motor +lamp")
}

func TestAHookThatOthersCouldReplaceStopsNothing(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root's host refuses")
	}
	d := newMotor(t)
	d.hook("open", "")
	d.must(os.Chmod(d.path(hooks.Dir+"/open"), 0o777))
	d.expect("restart", cli.ExitFailure, "nothing has changed", "others can write")
	d.wantDiary("")
}
