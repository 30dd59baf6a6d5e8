package report

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk/private/settings"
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
		d.Summary = cause.sentence() + d.consequences(cause)
	case len(optional) > 0:
		d.Summary = "ready, without the best-effort " + list(names(optional))
	default:
		d.Summary = "ready"
	}
}

// Failing reports whether the root cause is a failure. A component that fails
// only because another is slow is not the root cause.
func (d *Device) Failing() bool {
	outstanding := d.outstanding()
	return len(outstanding) > 0 && d.rootCause(outstanding).severity() >= 2
}

func (d *Device) outstanding() []Component {
	return d.where(func(c Component) bool { return c.Required && !c.Settled() })
}

// why explains a component in one sentence, which names the root cause and what
// else that blocks.
func (d *Device) why(c Component) string {
	if c.Settled() {
		return c.sentence()
	}
	cause := d.rootCause([]Component{c})
	if cause.Name == c.Name {
		return c.sentence() + d.consequences(c)
	}
	return fmt.Sprintf("%s is blocked because %s", c.Name, cause.sentence())
}

// rootCause follows edges from components that are not ready to one that is
// not ready for a reason of its own, preferring one that fails to one that is slow.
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
	return slices.MaxFunc(roots, func(a, b Component) int { return a.severity() - b.severity() })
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

// severity ranks the candidates for the root cause. From 2 on, waiting alone may not help.
func (c Component) severity() int {
	switch {
	case c.Name == graph.PluginNode(c.Plugin):
		return 4 // what it would have provided is missing for others
	case c.State == scheduler.Excluded:
		return 3
	case c.LastFailure != "" || c.State == scheduler.Paused || c.State == scheduler.Stopped:
		return 2
	case c.State == scheduler.Blocked:
		return 0
	}
	return 1
}

// consequences is the end of a sentence, which lists what a component blocks.
func (d *Device) consequences(cause Component) string {
	blocked := map[string]bool{cause.Name: true}
	for _, c := range d.Components {
		if !c.Settled() && slices.ContainsFunc(c.waitsFor(), func(name string) bool { return blocked[name] }) {
			blocked[c.Name] = true
		}
	}
	delete(blocked, cause.Name)
	if len(blocked) == 0 {
		return ""
	}
	return "; this blocks " + list(names(d.where(func(c Component) bool { return blocked[c.Name] })))
}

// Verdict says in one sentence whether something is ready, and why not.
type Verdict struct {
	Sentence string
	Ready    bool
	// Never means that it does not apply here, so that waiting is no use.
	Never bool
}

// Explain reports on what a name refers to: the components that have or provide it, or
// else those of the plugin that has it. The empty name means the device.
func (d *Device) Explain(name string) (Verdict, error) {
	if name == "" || d.Fault != "" {
		return Verdict{Sentence: d.Summary, Ready: d.Ready}, nil
	}
	found := d.where(func(c Component) bool { return c.Name == name || slices.Contains(c.Provides, name) })
	if len(found) == 0 {
		found = d.where(func(c Component) bool { return c.Plugin == name })
	}
	if len(found) == 0 {
		var known []string
		for _, c := range d.Components {
			known = append(append(known, c.Name, c.Plugin), c.Provides...)
		}
		return Verdict{}, UnknownComponent(name, known)
	}
	if i := slices.IndexFunc(found, func(c Component) bool { return !c.Settled() }); i >= 0 {
		return Verdict{Sentence: d.why(found[i])}, nil
	}
	if !slices.ContainsFunc(found, func(c Component) bool { return c.State == scheduler.Ready }) {
		return Verdict{Sentence: d.why(found[0]), Never: true}, nil
	}
	return Verdict{Sentence: name + " is ready", Ready: true}, nil
}

// UnknownComponent is the error for a name that is not among the known ones.
func UnknownComponent(name string, known []string) error {
	wayOut := `"keelson status" lists them`
	if nearest := settings.Nearest(name, known); nearest != "" {
		wayOut = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("there is no component %s: %s", name, wayOut)
}
