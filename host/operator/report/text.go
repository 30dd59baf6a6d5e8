package report

import (
	"strings"
	"unicode"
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
