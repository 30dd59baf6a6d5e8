package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/fleet/fleettest"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/fleetreport"
)

const follows = "channel_outcome=current "

// facts reads "name=value name=two+words".
func facts(text string) map[string]string {
	all := map[string]string{}
	for fact := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(fact, "=")
		all[name] = strings.ReplaceAll(value, "+", " ")
	}
	return all
}

func TestHowADeviceDoesWithAVersion(t *testing.T) {
	const wants, wantsApp = "channel_wanted=2.0 ", "channel_wanted_apps=lab=1,shop=2.0 "
	const upgrade, halted = "upgrade_version=2.0 upgrade_phase=", "channel_outcome=halted channel_reason=the+rollout+of+"
	for _, c := range []struct {
		app, runs string
		state     fleet.State
		facts     string
		want      progress
	}{
		{"", "2.0", fleet.Ready, follows, good},
		{"", "2.0", fleet.Ready, "", pending},
		{"", "2.0", fleet.Ready, "channel_outcome=unreachable", failing},
		{"", "2.0", fleet.Failed, "upgrade_version=3.0 upgrade_phase=FellBack channel_outcome=failed", good},
		{"", "2.0", fleet.Ready, follows + upgrade + "Trial", pending},
		{"", "2.0", fleet.Starting, follows, pending},
		{"", "2.0", fleet.Stuck, "", failing},
		{"", "2.0", fleet.Silent, "", failing},
		{"", "1.0", fleet.Ready, wants, pending},
		{"", "1.0", fleet.Stuck, wants, pending},
		{"", "1.0", fleet.Silent, wants, failing},
		{"", "1.0", fleet.Failed, upgrade + "FellBack", failing},
		{"", "1.0", fleet.Failed, upgrade + "Refused", failing},
		{"", "1.0", fleet.Failed, wants + "channel_outcome=failed", failing},
		{"", "1.0", fleet.Silent, "channel_wanted=1.0", unconcerned},
		{"", "1.0", fleet.Failed, "upgrade_version=1.5 upgrade_phase=FellBack channel_outcome=failed", unconcerned},
		{"shop", "2.0", fleet.Ready, wantsApp + "channel_outcome=current", good},
		{"shop", "2.0", fleet.Ready, wantsApp + "channel_outcome=installing", pending},
		{"shop", "1.0", fleet.Ready, wantsApp + "channel_outcome=waiting", pending},
		{"shop", "2.0", fleet.Ready, wantsApp + "channel_outcome=waiting apps_on_probation=shop,till", pending},
		{"shop", "2.0", fleet.Ready, wantsApp + "channel_outcome=waiting apps_on_probation=till", good},
		{"shop", "1.0", fleet.Failed, wantsApp + "channel_outcome=failed", failing},
		{"shop", "2.0", fleet.Failed, wantsApp + "channel_outcome=failed channel_reason=shop+has+stalled", failing},
		{"shop", "2.0", fleet.Failed, wantsApp + "channel_outcome=failed channel_reason=release+8+fell+back", good},
		{"shop", "1.0", fleet.Ready, wantsApp + "channel_outcome=left", failing},
		{"shop", "1.0", fleet.Ready, halted + "shop+2.0+is+halted", unaware},
		{"shop", "1.0", fleet.Silent, halted + "shop+2.0+is+halted", unconcerned},
		{"shop", "1.0", fleet.Ready, halted + "release+2.0+is+halted", unconcerned},
		{"shop", "1.0", fleet.Failed, wants + "channel_outcome=failed", unconcerned},
	} {
		device := fleet.Device{
			Board: "box", OS: c.runs, State: c.state, Ready: c.state != fleet.Starting && c.state != fleet.Stuck,
			Facts: facts(c.facts),
		}
		if c.app != "" {
			device.OS, device.Apps = "7", map[string]string{c.app: c.runs}
		}
		offer := channel.Offer{App: c.app, Board: "box", Version: "2.0"}
		if got := progressOf(device, offer); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
		if offer.Board = "kiosk"; progressOf(device, offer) != unconcerned {
			t.Errorf("%+v counts for another board", c)
		}
	}
}

func TestARolloutWidensOnlyWhileItsSitesDoWell(t *testing.T) {
	prometheus := fleettest.Prometheus(t)
	client, err := fleetreport.NewClient(fleetreport.Endpoint{URL: prometheus + "/api/v1/write"})
	must(t, err)
	defer client.Close()
	// Each report is a second later than the last, and all are in the past.
	at := time.Now().Add(-5 * time.Minute)
	report := func(site, device, os string, every time.Duration, said string) {
		at = at.Add(time.Second)
		must(t, client.Write(t.Context(), fleetreport.Stamped{Time: at, Report: fleetreport.Report{
			Site: site, Device: device, Board: "box", OS: os, Ready: true, Sentence: "ready", Every: every, Facts: facts(said),
		}}))
	}
	d, two := newDesk(t, t.TempDir()), Selector{Version: "2.0"}
	resume := func() (channel.Channel, error) { return d.Resume(t.Context(), two) }
	d.Gate = Gate{}
	file := release(t, "2.0")
	d.ok(d.add(nil, file)())
	d.ok(d.widen(two, percent(10))()) // its first sites
	d.refuses("give --prometheus URL, or --force", d.widen(two, percent(20)))
	d.refuses("give --prometheus URL, or --force", d.add(percent(20), file))
	d.Gate.Status = func(context.Context) (fleet.Status, error) { return fleet.Status{}, errors.New("it is down") }
	d.refuses("it is down", d.widen(two, percent(20)))

	d.Gate.Status = fleet.Source{URL: prometheus}.Status
	d.refuses("no site has reported that it is ready", d.widen(two, percent(20)))
	report("closed", "a", "1.0", time.Second, "") // silent since before the rollout
	report("berlin", "a", "2.0", time.Hour, follows+"channel_wanted=2.0")
	report("berlin", "b", "1.0", time.Hour, "channel_wanted=2.0")
	d.refuses("sites on their way: 1", d.widen(two, percent(20)))
	d.ok(d.Halt(t.Context(), two))
	report("berlin", "b", "1.0", time.Hour, "channel_outcome=halted channel_reason=the+rollout+of+release+2.0+is+halted")
	d.ok(resume())
	d.refuses("since it was resumed", d.widen(two, percent(20)))
	report("berlin", "b", "2.0", time.Hour, follows+"channel_wanted=2.0")
	d.ok(d.widen(two, percent(20))())

	report("hamburg", "a", "1.0", time.Hour, "upgrade_version=2.0 upgrade_phase=FellBack upgrade_reason=no-network")
	d.refuses("failing at 1 of the 2 sites that have taken it up; halt it, or give --force:\n"+
		"  hamburg, a: release 2.0: FellBack: no-network", d.widen(two, percent(30)))
	d.ok(d.Halt(t.Context(), two))
	d.refuses("hamburg", resume)
	report("hamburg", "a", "2.0", time.Hour, follows+"upgrade_version=2.0 upgrade_phase=Committed")
	d.ok(resume())

	for i := range namedSites + 2 {
		report(fmt.Sprint("store-", i), "a", "1.0", time.Second, "channel_wanted=2.0")
	}
	d.refuses("store-0, a: last heard at", d.widen(two, percent(30)))
	d.refuses("and 2 more", d.widen(two, percent(30)))
	d.Gate.Force = true
	d.ok(d.widen(two, percent(30))())
}
