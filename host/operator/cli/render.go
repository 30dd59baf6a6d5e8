package cli

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
)

// ANSI colours.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
	faint  = "2"
	bold   = "1"
)

const barWidth = 20

// render draws the status. With a width, no line is longer.
func (s screen) render(device report.Device) []string {
	rows := [][]string{{"COMPONENT", "STATE", "TIME", "DETAIL"}}
	tree := treeOrder(device.Components)
	for _, entry := range tree {
		rows = append(rows, []string{entry.label, string(entry.State), timeColumn(device, entry.Component), entry.Detail()})
	}
	var lines []string
	if len(tree) > 0 {
		lines = table(rows)
		lines[0] = s.paint(bold, lines[0])
		for i, entry := range tree {
			lines[i+1] = s.paint(colourOf(entry.State), lines[i+1])
		}
		lines = append(lines, "")
	}
	for _, i := range device.Imports {
		filled := min(int(barWidth*i.Done/max(i.Total, 1)), barWidth)
		bar := strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled)
		lines = append(lines, s.paint("", fmt.Sprintf("[%s] %9s  %s", bar, mebibytes(i.Total), i.Image)))
	}
	for _, warning := range device.AllWarnings() {
		lines = append(lines, s.paint(yellow, "warning: "+warning))
	}
	if device.LastBoot != "" {
		lines = append(lines, s.paint(faint, "last boot: "+device.LastBoot))
	}
	return append(lines, s.paint(bold, headline(device)))
}

func headline(device report.Device) string {
	subject := "the device"
	if device.Node != "" {
		subject = device.Node
	}
	if device.Ready {
		return subject + " is " + device.Summary
	}
	return subject + " is not ready: " + device.Summary
}

// timeColumn is when a ready component got there, or how long another has been as it is.
func timeColumn(device report.Device, c report.Component) string {
	switch c.State {
	case scheduler.Ready:
		return "at " + seconds(c.Since)
	case scheduler.Retrying:
		return "in " + seconds(c.RetryAt-device.Now)
	case scheduler.NotApplicable, scheduler.Excluded:
		return ""
	default:
		return seconds(device.Now - c.Since)
	}
}

func colourOf(state scheduler.State) string {
	switch state {
	case scheduler.Ready:
		return green
	case scheduler.Retrying, scheduler.Excluded:
		return red
	case scheduler.Blocked, scheduler.NotApplicable:
		return faint
	default:
		return yellow
	}
}

func (s screen) paint(colour, line string) string {
	if runes := []rune(line); s.width > 0 && len(runes) >= s.width {
		line = string(runes[:max(s.width-2, 0)]) + "…"
	}
	if !s.colour || colour == "" {
		return line
	}
	return "\x1b[" + colour + "m" + line + "\x1b[0m"
}

type treeEntry struct {
	report.Component
	label string
}

// treeOrder indents each component under the last in the graph that it waits for.
func treeOrder(components []report.Component) []treeEntry {
	children := map[string][]report.Component{}
	for i, c := range components {
		parent := ""
		for _, earlier := range components[:i] {
			if slices.ContainsFunc(c.Edges, func(e report.Edge) bool { return e.On == earlier.Name }) {
				parent = earlier.Name
			}
		}
		children[parent] = append(children[parent], c)
	}
	var entries []treeEntry
	var walk func(parent, indent string)
	walk = func(parent, indent string) {
		for _, c := range children[parent] {
			entries = append(entries, treeEntry{c, indent + c.Name})
			walk(c.Name, indent+" ")
		}
	}
	walk("", "")
	return entries
}
