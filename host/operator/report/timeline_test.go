package report_test

import (
	"encoding/xml"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/host/operator/report"
)

func TestTimeline(t *testing.T) {
	device := report.Device{Now: 10, Components: []report.Component{
		{Name: "fast", Required: true, StartedAt: 1, AppliedAt: 1, ReadyAt: 2},
		{Name: "slow", Required: true, StartedAt: 1, AppliedAt: 3, ReadyAt: 5},
		{
			Name: "last", Required: true, StartedAt: 5, AppliedAt: 6, ReadyAt: 8,
			Edges: []report.Edge{{On: "fast"}, {On: "slow"}},
		},
		{Name: "a<b", StartedAt: 2},
		{Name: "never"},
	}}
	timeline := device.Timeline()
	want := []string{
		"        START   TOOK",
		"  fast   1.0s   1.0s   #-",
		"* slow   1.0s   4.0s   ###--",
		"  a<b    2.0s   8.0s+   #########",
		"* last   5.0s   3.0s       ##--",
	}
	if diff := cmp.Diff(want, timeline.Text(33)[:5]); diff != "" {
		t.Error(diff)
	}
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(timeline.SVG()), &svg); err != nil || len(svg.Texts) != 9 || svg.Texts[4] != "a<b" {
		t.Errorf("the SVG has %q: %v", svg.Texts, err)
	}
}
