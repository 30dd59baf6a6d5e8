package osupgrade

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestWindow(t *testing.T) {
	nights := Window{Start: "22:00", End: "04:00", Days: []string{"Sat"}, TimeZone: "Europe/Berlin"}
	for _, c := range []struct {
		window    Window
		now, want string
	}{
		{nights, "2026-01-03T20:59:59Z", "opens on Sat 2026-01-03 at 22:00 CET"},
		{nights, "2026-01-03T21:00:00Z", ""},
		{nights, "2026-01-04T02:59:59Z", ""},
		{nights, "2026-01-04T03:00:00Z", "opens on Sat 2026-01-10 at 22:00 CET"},
		{nights, "2026-03-29T02:00:00Z", "opens on Sat 2026-04-04 at 22:00 CEST"},
		{nights, "1970-01-03T22:00:00Z", "clock to be set"},
		{Window{Start: "00:00", End: "00:00", Days: []string{"Sun"}}, "2026-01-04T23:59:00Z", ""},
		{
			Window{Start: "02:30", End: "03:00", Days: []string{"Sun"}, TimeZone: "Europe/Berlin"}, "2026-03-28T12:00:00Z",
			"opens on Sun 2026-04-05",
		},
		{Window{Start: "01:00", End: "02:00", TimeZone: "Local"}, "2026-01-04T01:30:00Z", "is unknown"},
	} {
		now, err := time.Parse(time.RFC3339, c.now)
		if err != nil {
			t.Fatal(err)
		}
		u := Upgrade{
			Metadata: Metadata{CreationTimestamp: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}, Spec: Spec{Window: &c.window},
		}
		if got := u.Closed(now); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%v at %s: got %q, want %q", c.window, c.now, got, c.want)
		}
	}
}

func TestSelector(t *testing.T) {
	labels := map[string]string{"site": "a", "bare": ""}
	for want, expressions := range map[bool][]Expression{
		true: {
			{"site", "In", []string{"a", "b"}}, {"site", "NotIn", []string{"b"}}, {"rack", "NotIn", []string{""}},
			{"bare", "Exists", nil}, {"rack", "DoesNotExist", nil},
		},
		false: {
			{"rack", "In", []string{""}}, {"site", "NotIn", []string{"a"}}, {"rack", "Exists", nil},
			{"bare", "DoesNotExist", nil}, {"site", "Gt", nil},
		},
	} {
		for _, e := range expressions {
			if (Selector{MatchExpressions: []Expression{e}}).matches(labels) != want {
				t.Errorf("%v is not %t", e, want)
			}
		}
	}
	if (Selector{MatchLabels: map[string]string{"rack": ""}}).matches(labels) {
		t.Error("an absent label counts as an empty one")
	}
}

func workers(count int) (nodes []Node) {
	for i := range count {
		nodes = append(nodes, Node{
			Metadata: Metadata{Name: fmt.Sprintf("n%02d", i), Labels: map[string]string{AgentLabel: "true"}},
		})
	}
	return nodes
}

func TestANodeThatHasBegunStaysCurrent(t *testing.T) {
	u := Upgrade{Spec: Spec{Version: "2"}, Status: Status{Version: "2", Nodes: []Entry{
		{Name: "n05", Phase: "Writing", Progress: 7}, {Name: "n04", Phase: Succeeded},
	}}}
	got := Rollouts([]Upgrade{u}, workers(20))[0].Summarise(time.Now()).Summary
	if got != "n05: Writing 7%, 1 Succeeded, 18 Pending" {
		t.Errorf("the summary is %q", got)
	}
	for version, want := range map[string]string{"2": "n05", "3": "n00"} {
		u.Spec.Version = version
		if current, _ := Rollouts([]Upgrade{u}, workers(20))[0].Current(); current.Name != want {
			t.Errorf("for version %s the current node is %s", version, current.Name)
		}
	}
}

func TestAReleaseThatChangesLabelsDoesNotStartTheNextNode(t *testing.T) {
	for lost, reason := range map[string]string{
		"site": "n00: its Node is not Ready", AgentLabel: "n00: it has lost the label",
	} {
		nodes := workers(2)
		nodes[0].Labels["site"], nodes[1].Labels["site"] = "a", "a"
		delete(nodes[0].Labels, lost)
		u := Upgrade{
			Spec:   Spec{Version: "2", NodeSelector: Selector{MatchLabels: map[string]string{"site": "a"}}},
			Status: Status{Version: "2", Nodes: []Entry{{Name: "n00", Phase: "Rebooting"}}},
		}
		got := Rollouts([]Upgrade{u}, nodes)[0].Summarise(time.Now())
		if got.Summary != "n00: Rebooting, n01: Pending" || !strings.HasPrefix(got.Reason, reason) {
			t.Errorf("without %s, the status is %+v", lost, got)
		}
		u.Generation++
		if current, _ := Rollouts([]Upgrade{u}, nodes)[0].Current(); current.Name != "n01" {
			t.Errorf("without %s and with a new spec, the current node is %s", lost, current.Name)
		}
	}
}
