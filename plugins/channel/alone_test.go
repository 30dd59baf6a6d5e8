package channel

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
)

// downloading returns a lone node that has been asked for release 2.0.
func downloading(t *testing.T, config string) (*desk, *device) {
	d := newDesk(t)
	n := d.device(d.config() + config)
	d.add("", "2.0")
	n.want(installing, "release 2.0")
	n.wantUpgrade("2.0", upgrade.Downloading, 1)
	return d, n
}

func (n *device) wantReboot(allowed bool) {
	n.t.Helper()
	if n.request.StageOnly == allowed {
		n.t.Fatalf("the request is %+v", n.request)
	}
}

func TestAReleaseIsFetchedAtOnceAndRebootedInTheWindow(t *testing.T) {
	d, n := downloading(t, windowIn(2))
	n.wantServed(n.request.URL, "release 2.0")
	n.status.Phase = upgrade.Staged
	n.want(waiting, "maintenance window")
	n.wantReboot(false)
	n.wantServed(n.request.URL, "connection refused")

	n.Describe(d.config() + windowIn(-1))
	n.want(installing, "release 2.0")
	n.wantReboot(true)
	n.status.Phase, n.status.Reason = upgrade.Held, "a batch is running"
	n.want(waiting, "a batch is running")
	n.Describe(d.config() + windowIn(-3))
	n.want(waiting, "maintenance window")
	n.wantReboot(false)

	n.commit("2.0", name)
	n.want(current, "")
	n.wantUpgrade("2.0", upgrade.Committed, 1)
	for _, text := range []string{n.Log(), n.request.URL, n.ReadFile(viewFile), n.Run(name, "--json")} {
		if strings.Contains(text, password) {
			t.Errorf("the password is in %s", text)
		}
	}
}

func TestAHaltStopsWhatHasNotBegunToReboot(t *testing.T) {
	for phase, want := range map[upgrade.Phase]upgrade.Phase{
		upgrade.Downloading: upgrade.Idle, upgrade.Staged: upgrade.Idle, upgrade.Draining: upgrade.Idle,
		upgrade.Trial: upgrade.Trial,
	} {
		d, n := downloading(t, "")
		n.status.Phase = phase
		d.halt("2.0", true)
		if n.sync(); n.status.Phase != want {
			t.Errorf("%s has become %s", phase, n.status.Phase)
		}
		n.wantText(n.Run(name), "the rollout of release 2.0 is halted")
		d.halt("2.0", false)
		n.want(installing, "release 2.0")
	}
}

func TestAHaltSinceTheLastPollIsSeenBeforeTheReboot(t *testing.T) {
	d, n := downloading(t, "")
	d.halt("2.0", true)
	n.status.Phase = upgrade.Staged
	n.settle()
	n.wantReboot(false)
	n.wantUpgrade("", upgrade.Idle, 1)
}

func TestNothingRebootsWhileTheChannelCannotBeRead(t *testing.T) {
	d, n := downloading(t, "")
	d.down.Store(true)
	n.status.Phase = upgrade.Staged
	n.reboot()
	n.want(unreachable, "403")
	n.wantReboot(false)
	d.down.Store(false)
	n.want(installing, "release 2.0")
	n.wantReboot(true)
	n.wantUpgrade("2.0", upgrade.Staged, 1)
}

func TestAServerThatWithholdsTheFileIsNamedAndNotTakenForARefusal(t *testing.T) {
	d, n := downloading(t, "")
	d.filesDown.Store(true)
	n.wantServed(n.request.URL, "503")
	n.want(waiting, "answers 403")
	d.filesDown.Store(false)
	n.wantServed(n.request.URL, "release 2.0")
	n.want(installing, "")
}

func TestAReleaseThatFellBackWaitsForAPersonOrTheNext(t *testing.T) {
	d, n := downloading(t, "")
	for starts := 1; starts <= 2; starts++ {
		n.fallBack()
		d.publish()
		n.want(failed, "release 2.0 fell back on node node-1: no sensor")
		n.wantUpgrade("2.0", upgrade.FellBack, starts)
		n.Run(name, "retry")
		n.want(installing, "release 2.0")
	}
	n.fallBack()
	d.add("", "2.1")
	n.sync()
	n.commit("2.1", name)
	n.want(current, "")
}

func TestASiteThatWasOffTakesTheReleaseInBetweenIfItMust(t *testing.T) {
	d := newDesk(t)
	d.add("", "2.0")
	d.add("", "3.0")
	n := d.device(d.config())
	n.sync()
	n.wantUpgrade("3.0", upgrade.Downloading, 1)
	n.status.Phase, n.status.Reason = upgrade.Refused, "none of the keys has signed it"
	n.want(failed, "none of the keys")
	n.wantUpgrade("2.0", upgrade.Downloading, 2)
	n.commit("2.0", name)
	n.Facts.SetReadiness(sdk.Readiness{Reason: "Kubernetes is being upgraded"})
	n.want(waiting, "finish starting")
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	n.want(installing, "release 3.0")

	n.status.Phase = upgrade.Refused
	n.sync()
	n.reboot()
	n.want(failed, "release 3.0 was refused")
	n.wantUpgrade("3.0", upgrade.Refused, 3)
	d.publish()
	n.want(installing, "release 3.0")
}

func TestAPersonIsNotFought(t *testing.T) {
	for want, act := range map[string]func(n *device){
		"cancelled the upgrade": func(n *device) { n.status = upgrade.Status{Phase: upgrade.Idle} },
		"paused the upgrade":    func(n *device) { n.status.Phase = upgrade.Paused },
		"someone's upgrade to 1.5": func(n *device) {
			n.status = upgrade.Status{Version: "1.5", Phase: upgrade.Staged}
		},
		"nothing to install": func(n *device) { n.commit("3.0", "") },
		"back from release 2.0": func(n *device) {
			n.commit("2.0", name)
			n.sync()
			n.commit("1.0", "")
		},
	} {
		d, n := downloading(t, "")
		act(n)
		after := n.status
		d.add("", "1.1")
		n.sync()
		n.reboot()
		n.sync()
		n.wantText(n.Run(name), want)
		n.wantUpgrade(after.Version, after.Phase, 1)
	}
}

func TestTheChannelTakesASiteBackOnlyWithAReleaseThatIsSignedForThat(t *testing.T) {
	d, n := downloading(t, "")
	n.commit("2.0", name)
	d.halt("2.0", true)
	d.add("", "1.4")
	n.want(current, "")
	d.add("", "1.5", func(o *channel.Offer) { o.DowngradeFrom = []string{"2.0"} })
	n.want(installing, "release 1.5")
	n.commit("1.5", name)
	d.halt("2.0", false)
	n.want(installing, "release 2.0")
}

func TestOnlyTheSitesOfACohortInstall(t *testing.T) {
	d := newDesk(t)
	d.add("", "2.0", func(o *channel.Offer) { o.To[0].Labels = map[string]string{"ring": "first"} })
	d.device(d.config()).want(current, "")
	d.device(d.config()+"labels.ring = 'first'").want(installing, "release 2.0")
}

func TestARequestMayUseAMeteredLinkOnlyIfTheBoardSaysSo(t *testing.T) {
	for config, want := range map[string]bool{"": false, "metered = true": true} {
		if _, n := downloading(t, config); n.request.AllowMetered != want {
			t.Errorf("with %q, the request is %+v", config, n.request)
		}
	}
}

func TestTurningTheChannelOffWithdrawsItsRequest(t *testing.T) {
	_, n := downloading(t, "")
	n.Describe("")
	n.wantText(n.sync().Warnings, "no channel to follow")
	n.wantUpgrade("", upgrade.Idle, 1)

	_, n = downloading(t, "")
	n.Remove(name, sdk.Removal{})
	n.wantUpgrade("", upgrade.Idle, 1)
}
