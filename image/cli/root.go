// Package cli is the command line of keelson-image. It parses flags and prints; the packages under image/build and
// image/lab do the work. The command reference is generated from the texts here.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/sdk/private/release"
)

// Main runs keelson-image with the whole of os.Args, and returns its exit code.
func Main(ctx context.Context, args []string) int {
	ran, err := machine.RunHelper(ctx, args)
	if !ran {
		root := rootCommand()
		root.SetArgs(args[1:])
		err = root.ExecuteContext(ctx)
	}
	if code, ok := errors.AsType[exitCodeError](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "keelson-image:", err)
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "keelson-image",
		Short: "Build a Keelson device image and boot it in the lab",
		Long: `Build a device's image from a board's config, try it in the lab, and sign it for upgrades.

Downloads and builds are kept in $KEELSON_CACHE, by default ~/.cache/keelson.`,
		Version:       release.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		buildCommand(), validateCommand(), lockCommand(), pullCommand(), checkCommand(),
		keyCommand(), releaseCommand(), signCommand(), appCommand(), siteCommand(), assetsCommand(),
		publishCommand(), fleetCommand(),
		labCommand(), pluginCommand(), programsCommand(), manifestsCommand(), chartCommand(),
	)
	return root
}

// group returns a command that only has subcommands.
func group(name, short, long string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Long: long, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

// withCache opens the cache for a command. Progress goes to the command's standard error.
func withCache(run func(*cobra.Command, *cache.Cache, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := cache.Default(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

// withUsage adds the right form to an error about the arguments.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// printf writes to the command's standard output, which cobra's own Printf does not.
func printf(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), format, args...)
	return err
}

// exitCodeError is the exit code of a command that has already printed why it failed.
type exitCodeError int

func (e exitCodeError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }
