package cli

import (
	"errors"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/doctor"
)

func (a App) validateCommand() *cobra.Command {
	var b board
	command := &cobra.Command{
		Use:   "validate",
		Args:  cobra.NoArgs,
		Short: "Check a config for errors, without changing anything",
		Long: `Check a config for errors, without changing anything. Each plugin is started to
check its own table, and a running keelson is not disturbed.

With --config and --plugin-dir this also works on a workstation. There, a config
that has a [build] table is passed to "keelson-image validate", which checks more,
if that program is in the same folder as this one and --root is not given.`,
		Example: "  keelson validate --config board.toml --plugin-dir bin/plugins",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if b.configFile != "" && b.root == "" {
				if builder := a.builderOf(b.configFile); builder != "" {
					return a.runKeelsonImage(cmd.Context(), []string{builder, "validate"}, "--config", b.configFile)
				}
				a.printError(errors.New(`note: "keelson-image validate" also checks [build], objects and more settings`))
			}
			snapshot, err := a.survey(cmd.Context(), b)
			if err != nil {
				return err
			}
			if err := snapshot.Err(); err != nil {
				return err
			}
			var lines []string
			for _, typo := range snapshot.Graph.Typos() {
				lines = append(lines, "warning: "+typo)
			}
			summary := count(len(snapshot.Plugins), "plugin") + ", " + count(len(snapshot.Graph.Nodes), "component")
			return a.print(append(lines, "valid: "+summary)...)
		},
	}
	b.addFlags(command)
	return command
}

// builderOf returns the keelson-image beside this program, if a board has a
// [build] table. Only that knows the board's plugins and add-ons.
func (a App) builderOf(configFile string) string {
	cfg, err := config.Load(config.Sources{File: configFile})
	// In /usr/bin this is a device, which has none of the files that the table names.
	if err != nil || cfg.Build == nil || a.Dir == "" || a.Dir == "/usr/bin" {
		return ""
	}
	builder, _ := exec.LookPath(filepath.Join(a.Dir, "keelson-image")) // empty if there is none
	return builder
}

func (a App) doctorCommand() *cobra.Command {
	var b board
	var output doctor.Output
	target := doctor.Target{Root: a.Root, Running: true}
	command := &cobra.Command{
		Use:   "doctor",
		Args:  cobra.NoArgs,
		Short: "Check that this device has what its config needs",
		Long: `Check that this device has the programs, kernel options and modules, services and
writable folders that its config needs, and say how to fix what is missing.
Nothing is changed.

Exits with 3 if there is a problem. What cannot be checked is listed as unknown.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			described, err := a.survey(cmd.Context(), b)
			if err != nil {
				return err
			}
			report, err := doctor.Examine(target, described)
			if err != nil {
				return err
			}
			if passed, err := output.Write(a.Stdout, report); passed || err != nil {
				return err
			}
			return errNotReady
		},
	}
	command.Flags().StringVar(&b.configFile, "config", "",
		"read this `FILE`, and config.d beside it, instead of the device's config")
	output.AddFlags(command.Flags(), &target)
	return command
}
