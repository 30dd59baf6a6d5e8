package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

var notReady = sdk.Readiness{Reason: "storage is waiting for a disk"}

func TestCommitsOnlyOnceTheDeviceIsReady(t *testing.T) {
	t.Parallel()
	sideBySide(t, map[string]string{"grub": "", "u-boot": "boot_loader = 'u-boot'"}, func(t *testing.T, settings string) {
		n := newNode(t, settings).boot()
		n.start(n.serve("2.0", content(n.pack(release("2.0"), func(r *artifact.Recipe) { r.Compress = true }))))
		if deeds := n.awaitWrite("reboot"); deeds != "drain for upgrade: release 2.0\nreboot for upgrade: release 2.0" {
			t.Errorf("it did: %s", deeds)
		}
		if _, err := n.agent().Start(t.Context(), n.offer("2.1")); err == nil {
			t.Error("another release got in between")
		}
		n.Facts.SetReadiness(notReady)
		n.boot().await(upgrade.Trial, notReady.Reason)
		got := n.outputs()
		if got[sdk.OutputOnTrial] != "true" || got[sdk.OutputSpareImages] != "app:1.0 pause:3" ||
			n.environment()[slotVariable] != "a" {
			t.Errorf("on trial, the outputs are %v and the environment is %v", got, n.environment())
		}
		if got := n.ReadFile("/proc/cmdline"); !strings.Contains(got, "keelson.slot=b keelson.trial=1800") {
			t.Errorf("it booted with %s", got)
		}
		n.Facts.SetReadiness(sdk.Readiness{Ready: true})
		n.await(upgrade.Committed, "")
		n.wantBootOrder("b")
		if _, err := os.Stat(n.Path(committedFile)); err != nil || n.outputs()[sdk.OutputOnTrial] != "false" {
			t.Errorf("the timer (%v) or the outputs (%v) know of no commit", err, n.outputs())
		}

		n.upgradeTo(n.offer("3.0"))
		n.wantBootOrder("a")
	})
}

func TestFallsBackAndIsNotRetriedUnasked(t *testing.T) {
	t.Parallel()
	n := newNode(t, "trial = '1s'").boot()
	request := n.offer("2.0")
	n.start(request)
	n.Facts.SetReadiness(notReady)
	n.reboot()
	n.reboot() // by the plugin itself, since no timer runs here
	status := n.await(upgrade.FellBack, "it was not ready within 1s: "+notReady.Reason)
	n.wantBootOrder("a")
	if status.Running != "1.0" || len(status.Failed) != 1 || n.outputs()[sdk.OutputSpareImages] != "app:2.0 pause:3" {
		t.Errorf("the status is %+v, and the outputs are %v", status, n.outputs())
	}
	_, err := n.agent().Cancel(t.Context())
	n.must(err)
	if got := n.boot().start(n.offer("2.0")); got.Phase != upgrade.FellBack {
		t.Fatalf("from another URL, it is %s", got)
	}
	request.Retry = "once more"
	n.start(request)
	n.reboot()
	n.reboot()
	n.await(upgrade.FellBack, notReady.Reason)
	if got := n.start(request); got.Phase != upgrade.FellBack {
		t.Fatalf("under the same Retry, it is %s", got)
	}
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	_, err = n.keelson(request.URL, "--retry")
	n.must(err)
	n.reboot()
	if got := n.await(upgrade.Committed, ""); len(got.Failed) > 0 {
		t.Errorf("it still counts as failed: %+v", got)
	}
}

func TestReadinessMustLast(t *testing.T) {
	t.Parallel()
	n := newNode(t, "trial = '2h'").boot()
	n.start(n.offer("2.0"))
	n.settings = "settle = '20m'"
	n.reboot()
	n.await(upgrade.Trial, "ready for less than 20m0s")
	n.Facts.SetReadiness(notReady)
	n.eventually("the timer to be told", func() bool {
		text, _ := os.ReadFile(n.Path(waitingFile))
		return string(text) == notReady.Reason
	})
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	n.await(upgrade.Trial, "before that, "+notReady.Reason)
}

func TestBootOfTheOldSlotIsNoSuccess(t *testing.T) {
	t.Parallel()
	n := newNode(t, "attempts = 2").boot()
	n.start(n.offer("2.0"))
	for range 2 {
		n.awaitWrite("reboot")
		n.setEnvironment(environment{triesVariable: "0"}) // the boot loader could not start it
		n.boot()
	}
	n.await(upgrade.FellBack, "each of its 2 trials ended early")
	n.wantBootOrder("a")
}

func TestReleaseThatWasReplacedIsNotClaimed(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.upgradeTo(n.offer("2.0"))
	n.off()
	n.WriteFile(grubBlock, "lost")
	if got := n.boot().status(); got.Phase != upgrade.Idle || got.Running != "1.0" {
		t.Errorf("the status is %+v", got)
	}
}

func TestGuardsBlockTheDrainAndRequestsChangeIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.Device.Fail("Downtime.Ask", errors.New("storage refuses the upgrade: the last replica is here"))
	request := n.offer("2.0")
	n.start(request)
	n.await(upgrade.Held, "the last replica is here")
	n.eventually("the host to be told", func() bool {
		return strings.Contains(n.WaitingFor(), "the last replica is here")
	})
	request.StageOnly, request.By = true, "site"
	if got := n.start(request); got.Phase != upgrade.Staged || got.By != "site" {
		t.Errorf("outside its window, it is %+v", got)
	}

	n.Device.Fail("Downtime.Ask", nil)
	n.Observe(func(ctx context.Context, moment string) {
		if moment == "after Downtime.Drain" {
			<-ctx.Done()
		}
	})
	request.StageOnly = false
	n.start(request)
	n.awaitWrite("drain")
	if out, err := n.keelson("--pause"); err != nil || out != "2.0: Paused\n" {
		t.Errorf("a pause gave %q, %v", out, err)
	}
	n.awaitWrite("abandon the drain")
	n.Observe(nil)
	n.boot().await(upgrade.Paused, "")
	n.wantBootOrder("a")

	n.Device.Fail("Downtime.Reboot", errors.New("the init system does not answer"))
	n.start(request)
	n.await(upgrade.Held, "the init system does not answer")
	n.awaitWrite("abandon the drain")
	n.wantBootOrder("a")
}

func TestAnEarlierTrialsFailureDoesNotCount(t *testing.T) {
	t.Parallel()
	n := newNode(t, "attempts = 1").boot()
	n.WriteFile(failureFile, "what another release lacked")
	host, cut := n.Host(), n.cut
	var drained atomic.Bool
	n.Observe(func(_ context.Context, moment string) {
		if moment == "after Downtime.Drain" {
			drained.Store(true)
		} else if moment == "after State.Put" && drained.Load() {
			// What a power cut would leave, with the trial just saved.
			if _, err := os.Stat(host.Path(failureFile)); err == nil {
				t.Error("the earlier trial's failure is still there")
			}
			cut()
		}
	})
	n.start(n.offer("2.0"))
	n.eventually("the power cut", func() bool { return n.power.Err() != nil })
	n.Observe(nil)
	n.boot().await(upgrade.FellBack, "ended early")
}

func TestAProgramMustAllowTheRebootAgainAfterARestart(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	wantStaged := func() {
		t.Helper()
		n.eventually("the work to rest", func() bool {
			r, err := loadState(t.Context(), n.Host())
			if n.must(err); r.in(upgrade.Rebooting) && r.BootID == fmt.Sprint("boot ", n.boots) {
				t.Fatal("it reboots, and nobody has said in this boot that it may")
			}
			return r.in(upgrade.Staged) && !r.pending()
		})
	}
	request := n.offer("2.0")
	request.By = "site"
	n.Device.Fail("Downtime.Ask", errors.New("not now"))
	n.start(request)
	n.await(upgrade.Held, "not now")
	n.off()
	n.Device.Fail("Downtime.Ask", nil)
	n.boot()
	wantStaged()

	n.start(request)
	n.awaitWrite("reboot")
	n.setEnvironment(environment{triesVariable: "0"}) // the power failed during the trial
	n.boot()
	wantStaged()
	n.wantBootOrder("a")

	n.upgradeTo(request)
}

func TestWorkerWaitsForItsControlPlane(t *testing.T) {
	t.Parallel()
	n, next := newNode(t, ""), release("2.0")
	n.Board.Node.Role, next.Kubernetes = sdk.Worker, "1.34.3"
	n.setAPI("1.33.4")
	n.boot().start(n.serve("2.0", content(n.pack(next))))
	n.await(upgrade.Held, "ahead of the control plane")
	n.setAPI("1.34.3")
	n.awaitWrite("reboot")
}

// Each case cuts the power at another of the plugin's dealings with the host.
func TestPowerCutAtAnyMomentLeavesANodeThatBoots(t *testing.T) {
	t.Parallel()
	upgradeWithCut := func(t *testing.T, cutAt int32) int32 {
		n := newNode(t, "").boot()
		request := n.offer("2.0")
		var (
			moments atomic.Int32
			cut     atomic.Pointer[context.CancelFunc]
		)
		cut.Store(new(n.cut))
		n.Observe(func(_ context.Context, moment string) {
			writes := strings.Contains(moment, "State.Put") || strings.Contains(moment, "Downtime")
			if writes && moments.Add(1) == cutAt {
				(*cut.Load())()
			}
		})
		n.start(request)
		n.eventually("the commit", func() bool {
			if n.power.Err() != nil || strings.Contains(strings.Join(n.Writes(), "\n"), "reboot for") {
				cut.Store(new(n.boot().cut))
			}
			r, err := loadState(t.Context(), n.Host())
			if n.must(err); r.Phase.Failed() {
				t.Fatal(r.status())
			}
			return r.in(upgrade.Committed) && !r.pending()
		})
		n.wantBootOrder("b")
		return moments.Load()
	}
	cases := map[string]int32{}
	for moment := range upgradeWithCut(t, 0) {
		cases[fmt.Sprint(moment+1)] = moment + 1
	}
	if len(cases) < 15 {
		t.Fatalf("an upgrade has only %d moments", len(cases))
	}
	sideBySide(t, cases, func(t *testing.T, cutAt int32) { upgradeWithCut(t, cutAt) })
}

func TestDeviceWithoutSlotsBootsAndSaysSo(t *testing.T) {
	t.Parallel()
	device := plugintest.Start(t, New(), "")
	device.WriteFile("/proc/cmdline", "ro quiet")
	device.Converge("upgrade")
	status := device.Check(sdk.Slot)
	if !status.Ready || status.Outputs[sdk.OutputOnTrial] != "false" ||
		!strings.Contains(fmt.Sprint(status.Warnings), "no keelson.slot") {
		t.Errorf("the slot is %+v", status)
	}
}

func TestConfigMistakes(t *testing.T) {
	t.Parallel()
	device := plugintest.New(t, New())
	for settings, want := range map[string]string{
		"slots = { a = '/dev/x', b = '/dev/x' }": "two different devices", "slots.a = '/dev/x'": "two different devices",
		"environment = 'grubenv'": "absolute", "trial = '10s'": "longer than settle", "attempts = 0": "at least 1",
		"boot_loader = 'lilo'": "u-boot",
	} {
		if _, err := device.TryDescribe(settings); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
