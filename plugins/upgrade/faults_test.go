package upgrade

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

// jamEnvironment has each write of the boot order fail, until repair is called.
func (n *node) jamEnvironment() (repair func()) {
	n.must(os.MkdirAll(n.Path(scratchFile+"/in-the-way"), 0o700))
	return func() { n.must(os.RemoveAll(n.Path(scratchFile))) }
}

func TestTrialsAreCountedWhateverTheURL(t *testing.T) {
	t.Parallel()
	n := newNode(t, "attempts = 2").boot()
	for trial := range 2 {
		if trial > 0 {
			n.await(upgrade.Staged, "")
		}
		request := n.offer("2.0")
		request.By = "site"
		n.start(request)
		n.awaitWrite("reboot")
		n.setEnvironment(environment{triesVariable: "0"}) // its kernel panicked
		n.boot()
	}
	n.await(upgrade.FellBack, "each of its 2 trials ended early")
}

func TestAnUnwritableEnvironmentCostsOneDrain(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	repair := n.jamEnvironment()
	request := n.offer("2.0")
	n.start(request)
	n.awaitWrite("abandon the drain")
	request.AllowStop = true // any new request ends the pause after a failure
	n.start(request)
	time.Sleep(10 * poll)
	n.await(upgrade.Held, "write the boot loader's environment")
	if deeds := strings.Join(n.Writes(), "\n"); strings.Contains(deeds, "drain for") {
		t.Errorf("it did: %s", deeds)
	}
	repair()
	n.awaitWrite("reboot")
}

func TestACommitThatFailsIsTheReasonForTheFallback(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.start(n.offer("2.0"))
	n.Facts.SetReadiness(notReady)
	n.reboot()
	n.await(upgrade.Trial, notReady.Reason)
	repair := n.jamEnvironment()
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	n.eventually("the timer to be told", func() bool {
		text, _ := os.ReadFile(n.Path(waitingFile))
		return strings.HasPrefix(string(text), "it cannot be committed: write the boot loader's environment")
	})
	repair()
	n.await(upgrade.Committed, "")
}

func TestAStepThatFailsSaysWhyInTheStatus(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.Observe(func(_ context.Context, moment string) {
		if moment == "after State.Put" {
			n.Device.Fail("State.Put", errors.New("no space left on device"))
		}
	})
	n.start(n.offer("2.0"))
	n.await(upgrade.Downloading, "no space left on device")
}

func TestALostEnvironmentCommitsNoReleaseThatFailed(t *testing.T) {
	t.Parallel()
	n := newNode(t, "trial = '1s'").boot()
	n.upgradeTo(n.offer("2.0"))
	n.start(n.offer("3.0"))
	n.Facts.SetReadiness(notReady)
	n.reboot()
	n.reboot()
	n.await(upgrade.FellBack, notReady.Reason)
	n.off()
	n.WriteFile(grubBlock, "lost")
	if got := n.boot().outputs(); n.slot != "a" || got[sdk.OutputOnTrial] != "true" {
		t.Fatalf("in slot %s, the outputs are %v", n.slot, got)
	}
	n.reboot()
	if got := n.await(upgrade.FellBack, notReady.Reason); got.Running != "2.0" {
		t.Errorf("the status is %+v", got)
	}
}

func TestATemporaryFaultEndsBeforeTheDrain(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	n.settings = "settle = '20m'"
	n.Facts.SetReadiness(notReady)
	n.boot().start(n.offer("2.0"))
	n.await(upgrade.Staged, "waiting up to 20m0s for the device to be ready: "+notReady.Reason)
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	n.awaitWrite("reboot")
}
