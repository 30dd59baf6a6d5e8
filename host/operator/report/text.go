package report

import (
	"fmt"
	"strings"
	"unicode"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
)

// maxSentence cuts what a plugin says down to what a person will read.
const maxSentence = 1000

// oneLine makes a plugin's text safe for a terminal and for the init system.
func oneLine(text string) string {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ")
	if len(text) > maxSentence {
		text = strings.ToValidUTF8(text[:maxSentence], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// AllWarnings returns the device's warnings and its components', a line each.
func (d *Device) AllWarnings() []string {
	var warnings []string
	for _, warning := range d.Warnings {
		warnings = append(warnings, oneLine(warning))
	}
	for _, c := range d.Components {
		for _, warning := range c.Warnings {
			warnings = append(warnings, c.Name+": "+oneLine(warning))
		}
	}
	return warnings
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
	case c.State == scheduler.Excluded:
		return "is excluded: " + message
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
