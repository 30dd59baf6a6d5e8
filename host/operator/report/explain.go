package report

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
)

// Conclude sets Ready and Summary from the rest.
func (d *Device) Conclude() {
	outstanding := d.outstanding()
	d.Ready = d.Fault == "" && len(outstanding) == 0
	switch optional := d.where(func(c Component) bool { return !c.Settled() }); {
	case d.Fault != "":
		d.Summary = oneLine(d.Fault)
	case len(outstanding) > 0:
		cause := d.rootCause(outstanding)
		d.Summary = cause.sentence() + d.holdsUp(cause)
	case len(optional) > 0:
		d.Summary = "ready, without the best-effort " + list(names(optional))
	default:
		d.Summary = "ready"
	}
}

// Failing reports whether the root cause is a failure. What fails for want of
// something slow is only a symptom.
func (d *Device) Failing() bool {
	outstanding := d.outstanding()
	return len(outstanding) > 0 && d.rootCause(outstanding).gravity() >= 2
}

func (d *Device) outstanding() []Component {
	return d.where(func(c Component) bool { return c.Required && !c.Settled() })
}

// why explains a component in one sentence, which names the root cause and who
// else it holds up.
func (d *Device) why(c Component) string {
	if c.Settled() {
		return c.sentence()
	}
	cause := d.rootCause([]Component{c})
	if cause.Name == c.Name {
		return c.sentence() + d.holdsUp(c)
	}
	return fmt.Sprintf("%s is held up because %s", c.Name, cause.sentence())
}

// rootCause follows edges from components that are not ready to one that is
// not ready for a reason of its own, preferring trouble to mere slowness.
func (d *Device) rootCause(from []Component) Component {
	unsettled := map[string]Component{}
	for _, c := range d.where(func(c Component) bool { return !c.Settled() }) {
		unsettled[c.Name] = c
	}
	isRoot := map[string]bool{}
	var visit func(c Component)
	visit = func(c Component) {
		if _, visited := isRoot[c.Name]; visited {
			return
		}
		isRoot[c.Name] = true
		for _, name := range c.waitsFor() {
			if behind, waits := unsettled[name]; waits {
				isRoot[c.Name] = false
				visit(behind)
			}
		}
	}
	for _, c := range from {
		visit(c)
	}
	roots := d.where(func(c Component) bool { return isRoot[c.Name] })
	if len(roots) == 0 {
		return from[0]
	}
	return slices.MaxFunc(roots, func(a, b Component) int { return a.gravity() - b.gravity() })
}

// waitsFor leaves out soft edges that the component has given up on.
func (c Component) waitsFor() []string {
	var targets []string
	for _, edge := range c.Edges {
		if !edge.Soft || slices.Contains(c.BlockedBy, edge.On) {
			targets = append(targets, edge.On)
		}
	}
	return targets
}

func (c Component) gravity() int {
	switch {
	case c.Name == graph.PluginNode(c.Plugin):
		return 4 // what it would have provided is missing for others
	case c.State == scheduler.SetAside:
		return 3
	case c.LastFailure != "" || c.State == scheduler.Paused || c.State == scheduler.Stopped:
		return 2
	case c.State == scheduler.Blocked:
		return 0
	}
	return 1
}

func (d *Device) holdsUp(cause Component) string {
	held := map[string]bool{cause.Name: true}
	for _, c := range d.Components {
		if !c.Settled() && slices.ContainsFunc(c.waitsFor(), func(name string) bool { return held[name] }) {
			held[c.Name] = true
		}
	}
	delete(held, cause.Name)
	if len(held) == 0 {
		return ""
	}
	return "; this holds up " + list(names(d.where(func(c Component) bool { return held[c.Name] })))
}

func (c Component) sentence() string {
	if c.Name == graph.PluginNode(c.Plugin) {
		return oneLine(c.Message)
	}
	return c.Name + " " + c.predicate()
}

func (c Component) predicate() string {
	message := oneLine(c.Message)
	switch {
	case c.State == scheduler.Ready:
		return "is ready"
	case c.State == scheduler.NotApplicable:
		return "does not apply here: " + message
	case c.State == scheduler.SetAside:
		return "is set aside: " + message
	case c.State == scheduler.Unknown:
		return "was ready, but cannot be checked now: " + message
	case c.State == scheduler.Retrying:
		return "failed and will be retried: " + message
	case c.State == scheduler.Paused || c.State == scheduler.Stopped:
		return "is " + message
	case message == "" && c.LastFailure != "":
		return "is being retried after: " + oneLine(c.LastFailure)
	case message != "":
		return "is waiting for " + message
	case len(c.BlockedBy) > 0:
		return "is waiting for " + list(c.BlockedBy)
	}
	return "is starting"
}

// Detail is what a table shows beside the component's state.
func (c Component) Detail() string {
	switch {
	case c.State == scheduler.Blocked && len(c.BlockedBy) > 0:
		return "by " + list(c.BlockedBy)
	case c.State == scheduler.Waiting && c.Message != "":
		return "for " + oneLine(c.Message)
	case c.State == scheduler.Applying && c.Message != "":
		return "waiting for " + oneLine(c.Message)
	case c.State == scheduler.Ready && c.Message == "":
		return oneLine(c.Version)
	}
	return oneLine(c.Message)
}

func names(components []Component) []string {
	names := make([]string, len(components))
	for i, c := range components {
		names[i] = c.Name
	}
	return names
}

func list(names []string) string {
	const shown = 6
	if len(names) > shown+1 {
		names = append(names[:shown:shown], fmt.Sprintf("%d more", len(names)-shown))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
