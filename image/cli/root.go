// Package cli is the command line of keelson-image.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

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
		Use:           "keelson-image",
		Short:         "Build a Keelson device image and boot it in the lab",
		Version:       release.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(buildCommand(), lockCommand(), labCommand(), siteCommand(), pluginCommand(), programsCommand(), manifestsCommand())
	root.AddCommand(validateCommand())
	root.AddCommand(assetsCommand(), chartCommand(), checkCommand(), pullCommand(), keyCommand(), releaseCommand(), signCommand())
	return root
}

// exitCodeError passes on the result of a command that has spoken for itself.
type exitCodeError int

func (e exitCodeError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }
