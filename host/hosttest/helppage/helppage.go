// Package helppage is for the tests that generate docs/reference from a program's commands.
package helppage

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.dev/keelson/sdk/private/settings/refpage"
)

// Markdown returns a page with the usage, description and flags of every command that is not hidden.
func Markdown(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# %s\n\n```text\n%s\n```\n\n%s", root.Name(), root.Long, flagTable(root))
	page.WriteString("| Command | Summary |\n|---|---|\n")
	for _, c := range below(root) {
		link := fmt.Sprintf("[%s](#%s)", c.CommandPath(), strings.ReplaceAll(c.CommandPath(), " ", "-"))
		page.WriteString(refpage.Row(link, refpage.Prose(c.Short)))
	}
	page.WriteString("\n")
	for _, c := range below(root) {
		// A description is laid out for a terminal, so it is shown as it is.
		help := c.UseLine() + "\n\n" + cmp.Or(c.Long, c.Short)
		if c.Example != "" {
			help += "\n\nExamples:\n" + c.Example
		}
		fmt.Fprintf(&page, "## %s\n\n```text\n%s\n```\n\n%s", c.CommandPath(), help, flagTable(c))
	}
	return page.String()
}

// WantDescribed fails for each command or flag on the page that has no description.
func WantDescribed(t testing.TB, root *cobra.Command) {
	t.Helper()
	for _, c := range append(below(root), root) {
		if c.Short == "" {
			t.Errorf("%s has no description: set its Short", c.CommandPath())
		}
		for _, flag := range flags(c) {
			if flag.Usage == "" {
				t.Errorf("%s: --%s has no description", c.CommandPath(), flag.Name)
			}
		}
	}
}

func below(parent *cobra.Command) (all []*cobra.Command) {
	for _, c := range parent.Commands() {
		if !c.Hidden {
			all = append(append(all, c), below(c)...)
		}
	}
	return all
}

func flags(c *cobra.Command) (all []*pflag.Flag) {
	add := func(flag *pflag.Flag) {
		if !flag.Hidden {
			all = append(all, flag)
		}
	}
	c.LocalFlags().VisitAll(add)
	c.InheritedFlags().VisitAll(add)
	return all
}

func flagTable(c *cobra.Command) string {
	var rows string
	for _, flag := range flags(c) {
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + value)
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		rows += refpage.Row(refpage.Code(name), refpage.Code(defaultOf(flag)), refpage.Prose(usage))
	}
	if rows == "" {
		return ""
	}
	return "| Flag | Default | Description |\n|---|---|---|\n" + rows + "\n"
}

func defaultOf(flag *pflag.Flag) string {
	switch flag.DefValue {
	case "false", "0", "0s", "[]":
		return ""
	}
	return flag.DefValue
}
