package baseline

import (
	"strings"
	"testing"

	"keelson.dev/keelson/host/scheduler"
)

// device is ready but for the components given, which replace those of their name.
func device(changed ...Component) []Component {
	all := []Component{
		{Name: "api", Tier: Essential}, {Name: "dns", Tier: Network, Shared: Shared{Definition: "1"}},
		{Name: "sensor"}, {Name: "app", Shared: Shared{Definition: "1"}}, {Name: "app-user"},
	}
	for i := range all {
		all[i].State = scheduler.Ready
		for _, c := range changed {
			if c.Name == all[i].Name {
				c.Tier = all[i].Tier
				all[i] = c
			}
		}
	}
	return all
}

func starting(name string) Component { return Component{Name: name, State: scheduler.Waiting} }
func lost(name string) Component {
	return Component{Name: name, State: scheduler.Waiting, HasBeenReady: true}
}
func failed(name string) Component {
	return Component{Name: name, State: scheduler.Retrying, Failed: true}
}

func running(name string, shared Shared) Component {
	return Component{Name: name, State: scheduler.Waiting, Shared: shared}
}

func names(components []Component) string {
	var all []string
	for _, c := range components {
		all = append(all, c.Name)
	}
	return strings.Join(all, " ")
}

func TestWhatATrialAnswersFor(t *testing.T) {
	well := History{}.Observe("1.0", device())
	after := func(c ...Component) History { return well.Observe("1.0", device(c...)) }
	told := func(v Verdict) History { return History{}.Adopt("1.0", v) }
	mended, same := Shared{Definition: "1", Differs: true}, Shared{Definition: "1"}
	stopped := Component{Name: "app", State: scheduler.Stopped, HasBeenReady: true}
	dnsFailed, sensorBlamed := told(Verdict{Cause: "dns", Failing: true}), told(Verdict{Cause: "sensor"})
	behindApp := Component{Name: "app-user", State: scheduler.Blocked, BlockedBy: []string{"app"}}
	for title, c := range map[string]struct {
		history History
		now     []Component
		want    string
	}{
		"what worked":                  {well, device(running("app", mended), failed("sensor")), "sensor app"},
		"what is new":                  {well, append(device(), failed("camera")), "camera"},
		"what was lost":                {after(lost("app")), device(failed("app"), failed("sensor")), "sensor"},
		"what had failed":              {after(failed("dns")), device(starting("dns")), ""},
		"what never worked":            {History{}.Observe("1.0", device(starting("app"))), device(failed("app")), ""},
		"what was only starting":       {after(starting("app")), device(running("app", same)), "app"},
		"what was stopped":             {after(stopped), device(failed("app")), "app"},
		"what was mended in between":   {after(lost("app")).Observe("1.0", device()), device(failed("app")), "app"},
		"what waits behind the broken": {after(lost("app")), device(failed("app"), behindApp), ""},
		"what waits behind the rest":   {well, device(failed("app"), behindApp), "app app-user"},
		"the API":                      {after(failed("api")), device(failed("api")), "api"},
		"what others have replaced":    {well, device(running("app", Shared{Definition: "2"})), ""},

		"a snapshot outranks a verdict":  {well.Adopt("1.0", Verdict{Cause: "app"}), device(failed("app")), "app"},
		"but not one of another release": {well.Adopt("0.9", Verdict{Cause: "app"}), device(failed("app")), ""},
		"it was ready":                   {told(Verdict{Ready: true}), device(running("app", mended)), "app"},
		"it named the cause":             {sensorBlamed, device(failed("sensor"), running("app", same)), "app"},
		"it named another":               {sensorBlamed, device(running("app", mended)), ""},
		"DNS was waiting":                {told(Verdict{Cause: "dns"}), device(running("dns", mended)), "dns"},
		"DNS was failing":                {dnsFailed, device(running("dns", mended)), ""},
		"nothing is known":               {History{}, device(running("app", mended), failed("sensor")), "sensor"},
	} {
		if got := names(c.history.AgainstTrial(c.now)); got != c.want {
			t.Errorf("%s: it is held up by %q, want %q", title, got, c.want)
		}
	}
}

func TestACommittedReleaseAnswersForWhatItApplied(t *testing.T) {
	now := device(failed("sensor"), lost("app"))
	now[3].Shared.Definition = "2"
	history := History{}.Observe("1.0", device(failed("sensor")))
	for range 3 { // a reboot must not turn its own fault into one that it inherited
		if got := names(history.Against("2.0", now)); got != "app" {
			t.Fatalf("it answers for %q", got)
		}
		history = history.Observe("2.0", now)
	}
	if got := names(history.Observe("2.0", device()).Against("2.0", now)); got != "sensor app" {
		t.Errorf("once it has been ready, it answers for %q", got)
	}
}

func TestOnlyADeviceWithNothingUnderWayIsStuck(t *testing.T) {
	blocked := Component{State: scheduler.Blocked}
	if Stuck(nil) || Stuck([]Component{blocked}) || Stuck([]Component{failed("a"), starting("b")}) {
		t.Error("it is stuck too soon")
	}
	if !Stuck([]Component{failed("a"), blocked}) {
		t.Error("it is never stuck")
	}
}
