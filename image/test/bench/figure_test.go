package main

import (
	"testing"

	"keelson.dev/keelson/host/operator/report"
)

func TestFigureComparesMedians(t *testing.T) {
	for want, f := range map[string]figure{
		"first-boot 12 24 0.500": {"first-boot", samples{90, 10, 12}, samples{23, 25}},
		"idle-writes 0 - -":      {name: "idle-writes", ours: samples{0}},
	} {
		if got := f.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheCriticalPathLeavesOutTheGapsBetweenComponents(t *testing.T) {
	device := report.Device{Components: []report.Component{
		{Name: "last", StartedAt: 9, ReadyAt: 10, Edges: []report.Edge{{On: "short"}, {On: "long"}, {On: "unused"}}},
		{Name: "long", StartedAt: 1, ReadyAt: 6},
		{Name: "short", StartedAt: 6, ReadyAt: 8},
		{Name: "unused"},
	}}
	if got := criticalPath(device); got != 6 {
		t.Errorf("got %v, want 6", got)
	}
}
