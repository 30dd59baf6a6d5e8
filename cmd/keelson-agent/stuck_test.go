package main

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

func TestTheRolloutThatFixesAStuckOneGetsThrough(t *testing.T) {
	s := newSite(t)
	a, b, w := s.add("a", sdk.ControlPlane), s.add("b", sdk.ControlPlane), s.add("w", sdk.Worker)
	broken := socket.Device{Failing: true, Summary: "app is waiting for its claim"}
	s.apply("two", toTwo)
	a.rebootInto(upgrade.Committed, "")
	b.edit(func(h *hostState) { h.device = broken })
	b.rebootInto(upgrade.Committed, "")
	s.shows("two", "[Held]", "b: Stuck")

	// The add-on stays broken until every control plane has the release that fixes it.
	broken.AsBefore = true
	a.edit(func(h *hostState) { h.device = broken })
	s.patchCondition("a", fmt.Sprintf(`{"type": %q, "status": "False", "reason": %q, "message": "app"}`,
		socket.ReadyCondition, socket.AsBeforeReason))
	s.apply("three", strings.ReplaceAll(toTwo, "2.0", "3.0"))
	s.shows("two", "[Failed]", "has given way to OSUpgrade three")
	a.rebootInto(upgrade.Committed, "")
	s.shows("three", "a: Succeeded")
	b.awaitPhase(upgrade.Downloading)
	b.enter(upgrade.Staged, 0, "")
	b.awaitHost("may go on", func(h hostState) bool { return h.request.Version == "3.0" && !h.request.StageOnly })
	b.edit(func(h *hostState) { h.device = socket.Device{Ready: true} })
	b.enter(upgrade.Committed, 0, "")
	w.rebootInto(upgrade.Committed, "")
	s.shows("three", "[Succeeded] 3/3")
	if s.linger(); w.state().attempts != 1 || b.state().attempts != 2 {
		t.Errorf("the stuck rollout woke up: %+v, %+v", w.state(), b.state())
	}
}
