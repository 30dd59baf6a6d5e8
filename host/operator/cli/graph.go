package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
)

// graphDocument is the JSON of "keelson graph".
type graphDocument struct {
	Components []report.Component `json:"components"`
}

func (a App) graphCommand() *cobra.Command {
	var b board
	var asJSON, asDot bool
	command := &cobra.Command{
		Use:   "graph",
		Args:  cobra.NoArgs,
		Short: "Show the order in which components start, and why",
		Long: `Show the components in the order in which they start. Below each, a line that
begins with <- names a component that it waits for, and the reason.

This shows the graph that keelson is running. If keelson is not running, or with
--config, --plugin-dir or --root, it builds the graph from the config on disk.`,
		Example: "  keelson graph --config board.toml --plugin-dir bin/plugins --dot | dot -Tsvg >graph.svg",
		RunE: func(cmd *cobra.Command, _ []string) error {
			components, faults := a.graph(cmd.Context(), b)
			switch {
			case components == nil:
				return faults
			case asJSON:
				return errors.Join(printJSON(a, graphDocument{components}), faults)
			case asDot:
				return errors.Join(a.print(dot(components)...), faults)
			}
			return errors.Join(a.print(outline(components)...), faults)
		},
	}
	b.addFlags(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&asDot, "dot", false, "print the graph in Graphviz's DOT format")
	command.MarkFlagsMutuallyExclusive("json", "dot")
	return command
}

// graph returns what runs, or else what would. A graph may come with faults.
func (a App) graph(ctx context.Context, b board) ([]report.Component, error) {
	if !b.given() {
		switch device, err := a.status(ctx); {
		case err == nil && device.Fault == "":
			return device.Components, nil
		case err != nil && !errors.Is(err, control.ErrNotRunning):
			return nil, err
		}
	}
	snapshot, err := a.survey(ctx, b)
	if err != nil {
		return nil, err
	}
	return report.Graph(snapshot.Graph), snapshot.Err()
}

func outline(components []report.Component) []string {
	var lines []string
	for _, c := range components {
		notes := []string{"plugin " + c.Plugin}
		if len(c.Provides) > 0 {
			notes = append(notes, "provides "+strings.Join(c.Provides, ", "))
		}
		if !c.Required {
			notes = append(notes, "best-effort")
		}
		lines = append(lines, fmt.Sprintf("%s (%s)", c.Name, strings.Join(notes, "; ")))
		if c.State == scheduler.Excluded || c.State == scheduler.NotApplicable {
			lines = append(lines, fmt.Sprintf("  %s: %s", c.State, c.Detail()))
		}
		for _, edge := range c.Edges {
			lines = append(lines, fmt.Sprintf("  <- %s: %s", edge.On, edge.Reason))
		}
	}
	return lines
}

func dot(components []report.Component) []string {
	lines := []string{"digraph keelson {", "  rankdir=LR;", "  node [shape=box];"}
	for _, c := range components {
		style := "solid"
		if c.State == scheduler.NotApplicable {
			style = "dotted"
		} else if !c.Required {
			style = "dashed"
		}
		lines = append(lines, fmt.Sprintf("  %q [style=%s];", c.Name, style))
		for _, edge := range c.Edges {
			style := "solid"
			if edge.Soft {
				style = "dashed"
			}
			lines = append(lines, fmt.Sprintf("  %q -> %q [label=%q, style=%s];", edge.On, c.Name, edge.Reason, style))
		}
	}
	return append(lines, "}")
}
