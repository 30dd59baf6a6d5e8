package report

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk/private/settings"
)

// Verdict is how something stands, in one sentence.
type Verdict struct {
	Sentence string
	Ready    bool
	// Never means that it does not apply here, so that waiting is no use.
	Never bool
}

// Explain judges what a name means: the components that have or provide it, or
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
