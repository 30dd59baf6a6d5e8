package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/plugin/conformance"
)

func (a App) pluginCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "plugin", Short: "Tools for plugin authors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(a.checkCommand(), &cobra.Command{
		Use: "worker", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return conformance.Work(cmd.Context(), a.Stdin, a.Stdout) },
	})
	return command
}

func (a App) checkCommand() *cobra.Command {
	options := conformance.Options{Worker: []string{"/proc/self/exe", "plugin", "worker"}}
	var asJSON, strict bool
	command := &cobra.Command{
		Use: "check PATH", Short: "Test a plugin against the contract, on a device in memory", Args: cobra.ExactArgs(1),
		Example: "  keelson plugin check ./acme --config board.toml --root testdata/root",
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Plugin = args[0]
			report, err := conformance.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			if asJSON {
				return errors.Join(printJSON(a, report), judge(report, strict))
			}
			return errors.Join(a.print(report.Lines()...), judge(report, strict))
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Config, "config", "", "take the plugin's table and the board from this `FILE`")
	flags.StringVar(&options.Root, "root", "", "start the device with a copy of the files in this `DIR`")
	flags.BoolVar(&strict, "strict", false, "also fail if a rule is blocked")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func judge(report conformance.Report, strict bool) error {
	switch {
	case len(report.With(conformance.Failed)) > 0:
		return fmt.Errorf("plugin %s breaks the contract", report.Plugin)
	case strict && len(report.With(conformance.Blocked)) > 0:
		return fmt.Errorf("plugin %s could not be checked in full: give it what it lacks with --config or --root", report.Plugin)
	}
	return nil
}
