package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// pluginCommand hands "plugin check" to keelson-image, so that a device carries no test code.
func (a App) pluginCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check PATH",
		Args:  cobra.ExactArgs(1),
		Short: "Check that a plugin follows the plugin contract, on a simulated device",
		Long: `Check that a plugin follows the plugin contract, on a simulated device.

This runs "keelson-image plugin check", so it works only on a workstation.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			forwarded := []string{"plugin", "check"}
			cmd.Flags().Visit(func(flag *pflag.Flag) {
				forwarded = append(forwarded, "--"+flag.Name+"="+flag.Value.String())
			})
			program, err := a.findKeelsonImage()
			if err != nil {
				return err
			}
			return a.runKeelsonImage(cmd.Context(), program, append(forwarded, "--", args[0])...)
		},
	}
	check.Flags().String("config", "", "take the plugin's table and the board from this `FILE`")
	check.Flags().String("root", "", "start the device with a copy of the files in this `DIR`")
	check.Flags().Bool("strict", false, "also fail if a rule could not be checked")
	check.Flags().Bool("json", false, "print JSON")
	command := &cobra.Command{
		Use: "plugin", Short: "Tools for plugin authors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(check)
	return command
}

// runKeelsonImage runs a program, given with its first arguments, and passes its output on.
func (a App) runKeelsonImage(ctx context.Context, program []string, args ...string) error {
	cmd := exec.CommandContext(ctx, program[0], append(program[1:], args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = a.Environ, a.Stdout, a.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(program, " "), err)
	}
	return nil
}

// findKeelsonImage returns the command line that runs keelson-image, of this release if it can.
func (a App) findKeelsonImage() ([]string, error) {
	if beside, err := exec.LookPath(filepath.Join(a.Dir, "keelson-image")); err == nil && a.Dir != "" {
		return []string{beside}, nil
	}
	// A plugin's Makefile may start this program with "go run" in Keelson's source. Then nothing
	// is beside it, and PATH may have no keelson-image, or one from before the last "git pull".
	if goMod, _ := os.ReadFile("go.mod"); strings.HasPrefix(string(goMod), "module keelson.dev/keelson\n") {
		if goTool, err := exec.LookPath("go"); err == nil {
			return []string{goTool, "run", "./cmd/keelson-image"}, nil
		}
	}
	if onPath, err := exec.LookPath("keelson-image"); err == nil {
		return []string{onPath}, nil
	}
	return nil, errors.New("this command needs keelson-image, which is neither beside keelson nor on PATH: " +
		`install it on a workstation, or run "make build" in Keelson's source`)
}
