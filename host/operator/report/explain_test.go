package report_test

import (
	"testing"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
)

func component(name string, state scheduler.State, message string, needs ...string) report.Component {
	c := report.Component{Name: name, Plugin: "p", Required: true, State: state, Message: message}
	for _, need := range needs {
		c.Edges = append(c.Edges, report.Edge{On: need})
	}
	if state == scheduler.Retrying {
		c.LastFailure = message
	}
	return c
}

func TestNamesTheRootCause(t *testing.T) {
	device := report.Device{Components: []report.Component{
		component("slow", scheduler.Waiting, "a disk"),
		component("api", scheduler.Ready, ""),
		component("gpu", scheduler.NotApplicable, "no GPU"),
		component("dns", scheduler.Retrying, "image x is missing\nadd it\x1b", "api"),
		component("db", scheduler.Waiting, "its pod", "dns"),
		component("web", scheduler.Blocked, "", "slow", "db"),
	}}
	device.Components[1].Provides = []string{"kubernetes-api"}
	device.Conclude()
	const cause = "dns failed and will be retried: image x is missing; add it "
	for name, want := range map[string]report.Verdict{
		"":               {Sentence: cause + "; this blocks db and web"},
		"dns":            {Sentence: cause + "; this blocks db and web"},
		"web":            {Sentence: "web is blocked because " + cause},
		"p":              {Sentence: "slow is waiting for a disk; this blocks web"},
		"kubernetes-api": {Sentence: "kubernetes-api is ready", Ready: true},
		"gpu":            {Sentence: "gpu does not apply here: no GPU", Never: true},
	} {
		if got, err := device.Explain(name); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", name, got, err, want)
		}
	}
	if _, err := device.Explain("wbe"); err == nil || err.Error() != "there is no component wbe: did you mean web?" {
		t.Errorf("got %v", err)
	}
}

func TestAFailureBehindSomethingSlowIsNotFailing(t *testing.T) {
	for api, want := range map[scheduler.State]bool{
		scheduler.Waiting: false, scheduler.Ready: true, scheduler.Retrying: true,
	} {
		device := report.Device{Components: []report.Component{
			component("api", api, "its pod"),
			component("dns", scheduler.Retrying, "connection refused", "api"),
		}}
		if got := device.Failing(); got != want {
			t.Errorf("with an API that is %s: got %t", api, got)
		}
	}
}

func TestOnlyRequiredComponentsDecideReadiness(t *testing.T) {
	extra := component("extra", scheduler.Retrying, "no")
	extra.Required = false
	device := report.Device{Components: []report.Component{component("api", scheduler.Ready, ""), extra}}
	if device.Conclude(); !device.Ready || device.Summary != "ready, without the best-effort extra" {
		t.Errorf("got %t, %q", device.Ready, device.Summary)
	}
	device.Components[0].State = scheduler.Unknown
	if device.Conclude(); device.Ready {
		t.Error("ready although nobody can tell of a required component")
	}
}
