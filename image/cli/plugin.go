package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/plugin/conformance"
	"keelson.dev/keelson/image/plugin/scaffold"
)

func pluginCommand() *cobra.Command {
	worker := &cobra.Command{
		Use: "worker", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return conformance.Work(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	return group("plugin", "Tools for plugin authors", "", pluginNewCommand(), pluginCheckCommand(), worker)
}

func pluginNewCommand() *cobra.Command {
	var keelson string
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Create the source of a working plugin, named after its folder",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := scaffold.New(cmd.Context(), args[0], keelson); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. There, run: make test check\n", args[0])
			return err
		},
	}
	cmd.Flags().StringVar(&keelson, "keelson", "",
		"build against this `PATH|GIT-URL` (default: the checkout around this program or folder)")
	return cmd
}

func pluginCheckCommand() *cobra.Command {
	options := conformance.Options{Worker: []string{"/proc/self/exe", "plugin", "worker"}}
	var asJSON, strict bool
	cmd := &cobra.Command{
		Use:     "check PATH",
		Short:   "Test that a plugin follows the SDK's rules, on a simulated device",
		Example: "  keelson-image plugin check ./acme --config board.toml --root testdata/root",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Plugin = args[0]
			report, err := conformance.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			return errors.Join(printPluginReport(cmd.OutOrStdout(), report, asJSON), report.Err(strict))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Config, "config", "", "take the plugin's table and the board from this `FILE`")
	flags.StringVar(&options.Root, "root", "", "start the device with a copy of the files in this `DIR`")
	flags.BoolVar(&strict, "strict", false, "also fail if a rule could not be checked")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printPluginReport(w io.Writer, report conformance.Report, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	_, err := fmt.Fprintln(w, strings.Join(report.Lines(), "\n"))
	return err
}
