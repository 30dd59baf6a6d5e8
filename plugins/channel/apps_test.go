package channel

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
)

func (n *device) wantInstalls(want string) {
	n.t.Helper()
	if got := fmt.Sprint(n.installs); got != want {
		n.t.Fatalf("it has fetched %s, want %s", got, want)
	}
}

func TestAnAppIsInstalledInTheWindowAndAfterTheRelease(t *testing.T) {
	d := newDesk(t)
	d.add("shop", "1.1")
	n := d.device(d.config() + windowIn(2))
	n.want(waiting, "shop 1.1 is waiting for the maintenance window")
	d.add("", "2.0")
	n.Describe(d.config() + windowIn(-1))
	n.want(installing, "release 2.0")
	n.wantInstalls("[]")
	n.commit("2.0", name)
	n.want(current, "")
	n.wantInstalls("[shop 1.1]")
	n.wantText(n.sync().Outputs, "report.channel_wanted_apps:shop=1.1")
}

func TestASiteThatWasOffInstallsNoAppWhileItsReleaseWaitsForTheBoot(t *testing.T) {
	d := newDesk(t)
	d.add("shop", "1.1")
	d.add("", "2.0")
	n := d.device(d.config())
	n.Facts.SetReadiness(sdk.Readiness{Reason: "the pod network is starting"})
	n.want(waiting, "finish starting")
	n.wantInstalls("[]")
}

func TestAnAppThatIsNotDueIsLeftAsItIs(t *testing.T) {
	for want, app := range map[string]appcall.App{
		"failed: shop went back": {Version: "1.0", Left: "1.1", LeftFailed: true, Message: "went back"},
		"failed: shop crashes":   {Version: "1.1", State: "failed", Message: "crashes"},
		"left: someone":          {Version: "1.0", Left: "1.1"},
		"current:":               {Version: "1.2", Settled: true},
		"is on probation":        {Version: "1.1", State: "settling"},
		"someone's install":      {Version: "0.9", State: "arriving"},
	} {
		d := newDesk(t)
		d.add("shop", "1.1")
		n := d.device(d.config())
		app.Name = "shop"
		n.apps = []appcall.App{app}
		n.sync()
		n.wantText(n.Run(name), want)
		n.wantInstalls("[]")
	}
}

func TestARefusedBundleIsAskedForAgainOnlyAfterAChange(t *testing.T) {
	d := newDesk(t)
	d.add("shop", "1.1")
	d.add("shop", "1.2")
	n := d.device(d.config())
	n.answers = map[string]appcall.Answer{"1.2": {Refused: "it leaves out what 1.1 has"}}
	n.want(failed, "shop 1.2 was refused: it leaves out")
	n.sync()
	n.wantInstalls("[shop 1.2 shop 1.1 shop 1.2]")
	n.answers = nil
	n.Run(name, "retry")
	n.want(current, "")
}

func TestAHaltEndsAnAppsInstall(t *testing.T) {
	d := newDesk(t)
	d.add("shop", "1.1")
	n := d.device(d.config())
	n.Apply(pollName)
	n.Apply(name)
	n.wantText(n.Check(name).Outputs[installOutput], "shop")
	n.apps = []appcall.App{{Name: "shop", Version: "1.1", State: "arriving", By: name}}
	d.halt("1.1", true)
	n.wantText(n.TryApply(appsName), "has just changed")
	n.want(halted, "shop 1.1")
	if n.wantInstalls("[]"); len(n.apps) > 0 {
		t.Error("what had arrived is still there")
	}
}

func TestOnlyASmallBundleCrossesAMeteredLink(t *testing.T) {
	d := newDesk(t)
	n := d.device(d.config())
	n.Facts.SetOutput("network", "metered", "true")
	d.add("shop", "1.1")
	n.want(current, "")
	d.add("shop", "1.2", func(o *channel.Offer) { o.File.Size = smallBundle + 1 })
	n.want(waiting, "the link is metered")
	n.Describe(d.config() + "metered = true")
	n.want(current, "")
	n.wantInstalls("[shop 1.1 shop 1.2]")
	n.wantUpgrade("", upgrade.Idle, 0)
}
