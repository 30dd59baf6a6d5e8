package cli

import (
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/fleet"
)

func fleetCommand() *cobra.Command {
	return group("fleet", "See what a fleet's devices have reported",
		`Devices with the report plugin push their state to a Prometheus-compatible server. These commands read it, and
give that server its alert rules and a dashboard.`,
		fleetStatusCommand(),
		printingCommand("alerts", "Print alert rules for Prometheus", "keelson.rules.yaml", fleet.Alerts),
		printingCommand("dashboard", "Print a dashboard to import into Grafana", "keelson.json", fleet.Dashboard),
	)
}

func fleetStatusCommand() *cobra.Command {
	var source fleet.Source
	var days uint16
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the sites, their versions, and which are silent or stuck",
		Long: `Show each site with its versions, and then each device that is silent, is stuck, has failed to take a version
or lacks something, with the reason. The exit code is 0 whatever state the fleet is in.

If the server wants a password, put https://USER:PASSWORD@HOST in $` + fleet.Variable + `. If its CA is not a public
one, name that CA's file in $SSL_CERT_FILE.`,
		Example: `  keelson-image fleet status --prometheus https://monitor.example.com
  keelson-image fleet status --json | jq -r '.sites[] | select(.state == "silent") | .name'`,
		Args: withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if source.URL == "" {
				return errors.New("say where the devices report to, with --prometheus URL or $" + fleet.Variable)
			} else if days == 0 {
				return errors.New("--days must be at least 1")
			}
			source.Since = time.Duration(days) * 24 * time.Hour
			status, err := source.Status(cmd.Context())
			if err != nil {
				return err
			} else if !asJSON {
				return status.Print(cmd.OutOrStdout())
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(status)
		},
	}
	addSourceFlags(cmd, &source)
	cmd.Flags().Uint16Var(&days, "days", uint16(fleet.DefaultSince.Hours()/24),
		"leave out devices that have been silent for longer")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// addSourceFlags takes the URL from the environment first. It is not the flag's default, which the help would show.
func addSourceFlags(cmd *cobra.Command, source *fleet.Source) {
	cmd.Flags().StringVar(&source.URL, "prometheus", "",
		"the `URL` of the server that devices report to (default $"+fleet.Variable+")")
	source.URL = os.Getenv(fleet.Variable)
}

func printingCommand(name, short, file, content string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: "  keelson-image fleet " + name + " > " + file, Args: withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error { return printf(cmd, "%s", content) },
	}
}
