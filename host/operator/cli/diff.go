package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
)

func (a App) diffCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "diff [COMPONENT]",
		Args:  cobra.MaximumNArgs(1),
		Short: "Show what keelson would change in the cluster if it applied its objects now",
		Long: `Show what keelson would change in the cluster if it applied its objects now.
Nothing is changed. Use it before "keelson resume" to see which manual edits would
be overwritten.

COMPONENT may also be a capability, or a plugin, which means all its components.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			differences, err := control.Diff.Do(cmd.Context(), a.client(), strings.Join(args, ""))
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(a, differences)
			case len(differences) == 0:
				return a.print("no object would change")
			}
			return a.print(differenceLines(differences)...)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func differenceLines(differences []control.Difference) []string {
	var lines []string
	for _, difference := range differences {
		for _, change := range difference.Changes {
			line := fmt.Sprintf("%s: %s %s", difference.Component, change.Action, change.Object)
			if change.Reason != "" {
				line += ": " + change.Reason
			}
			lines = append(lines, line)
			for _, field := range change.Fields {
				from, to := cmp.Or(field.From, "(absent)"), cmp.Or(field.To, "(absent)")
				lines = append(lines, fmt.Sprintf("  %s: %s -> %s", field.Path, from, to))
			}
		}
	}
	return lines
}
