package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/control"
)

func (a App) configCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "config", Short: "Look at the config", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(a.configShowCommand(), a.configSchemaCommand())
	return command
}

func (a App) configShowCommand() *cobra.Command {
	var b board
	var asJSON bool
	command := &cobra.Command{
		Use: "show", Short: "List every effective value and what set it, with secrets hidden", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values, err := a.configValues(cmd.Context(), b)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(a, values)
			}
			return a.print(valueLines(values)...)
		},
	}
	b.addFlags(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// configValues returns the config that runs, or else the one that would.
func (a App) configValues(ctx context.Context, b board) ([]config.Value, error) {
	if !b.given() {
		if values, err := control.Config.Do(ctx, a.client(), control.None{}); !errors.Is(err, control.ErrNotRunning) {
			return values, err
		}
	}
	snapshot, err := a.survey(ctx, b)
	if err != nil {
		return nil, err
	}
	return snapshot.Config.Values(snapshot.Schemas()), nil
}

func valueLines(values []config.Value) []string {
	lines := make([]string, len(values))
	for i, value := range values {
		lines[i] = value.Key + " = " + value.Value + "  # " + value.Source
	}
	return lines
}

func (a App) configSchemaCommand() *cobra.Command {
	var b board
	command := &cobra.Command{
		Use: "schema", Short: "Print a JSON Schema for editors, with the enabled plugins' tables", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			snapshot, err := a.survey(cmd.Context(), b)
			if err != nil {
				return err
			}
			return printJSON(a, config.Schema(snapshot.Schemas()))
		},
	}
	b.addFlags(command)
	return command
}
