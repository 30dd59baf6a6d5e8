package report_test

import (
	"testing"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
)

func TestTheCauseIsABestEffortComponentOnlyOnAReadyDevice(t *testing.T) {
	device := report.Device{Components: []report.Component{
		{Name: "extra", State: scheduler.Retrying, Message: "no card", LastFailure: "no card"},
		{Name: "etcd", Required: true, State: scheduler.Waiting, Message: "its disk"},
		{Name: "api", Required: true, State: scheduler.Blocked, Edges: []report.Edge{{On: "etcd"}}},
	}}
	for _, want := range []string{"etcd", "api", "extra", ""} {
		if name, sentence := device.Cause(); name != want || (sentence == "") != (want == "") {
			t.Fatalf("got %q with %q, want %q", name, sentence, want)
		}
		for i, c := range device.Components {
			if c.Name == want {
				device.Components[i].State = scheduler.Ready
			}
		}
	}
}
