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
		Use:   "config",
		Args:  cobra.NoArgs,
		Short: "Show the config in effect, or its schema",
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(a.configShowCommand(), a.configSchemaCommand())
	return command
}

func (a App) configShowCommand() *cobra.Command {
	var b board
	var asJSON bool
	command := &cobra.Command{
		Use:   "show",
		Args:  cobra.NoArgs,
		Short: "List every config value in effect and where it was set",
		Long: `List every config value in effect, with the file and line or the variable that
set it. Secrets are shown as (secret).

This shows the config that keelson is running with. If keelson is not running, or
with --config, --plugin-dir or --root, it reads the config from disk.`,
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
		Use:   "schema",
		Args:  cobra.NoArgs,
		Short: "Print the JSON Schema of the config, for editors",
		Long: `Print the JSON Schema of the config, with which an editor can complete and check
keys. It includes the tables of the plugins that the config enables.`,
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

func (a App) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Args:  cobra.NoArgs,
		Short: "Apply changes to the config and the plugins",
		Long: `Read the config and the plugins again and apply what has changed, as SIGHUP does.

Only plugins whose executable or limits changed are restarted, and only components
whose inputs changed are applied. A config with a new error is refused, and the
running one stays. So is a change of cluster.pod_subnet, cluster.service_subnet or
cluster.domain. If the new config keeps the Kubernetes API from coming up, keelson
goes back to the last config that worked, and "keelson status" says so.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			changes, err := control.Reload.Do(cmd.Context(), a.client(), control.None{})
			if err != nil {
				return err
			}
			if len(changes) == 0 {
				changes = []string{"nothing has changed"}
			}
			return a.print(changes...)
		},
	}
}
