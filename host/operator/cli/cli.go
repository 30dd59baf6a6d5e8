// Package cli is the "keelson" command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk/private/release"
)

// The exit codes besides 0.
const (
	ExitFailure    = 1
	ExitUsage      = 2
	ExitNotReady   = 3
	ExitNotRunning = 4
)

var errNotReady = errors.New("not ready")

// App is the command's surroundings.
type App struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// Dir is the program's own folder, where a workstation has keelson-image and the plugins.
	Dir            string
	Environ        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Main runs the command for this process and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	app := App{Root: "/", Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if self, err := os.Executable(); err == nil {
		app.Dir = filepath.Dir(self)
	}
	return app.Run(ctx, args)
}

// Run runs one command and returns its exit code.
func (a App) Run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	if found, _, err := root.Find(args); err != nil || found == root {
		unlisted := a.addPluginCommands(ctx, root)
		if topic := helpTopic(args); topic != "" && isUnknown(root, topic) && a.addInstalledCommands(ctx, root) == nil {
			_, _, err = root.Find(args)
		}
		if unlisted != nil && err != nil && mayBeAPlugins(root, args[0]) {
			return a.fail(fmt.Errorf("%q is no built-in command, and the plugins cannot be asked: %w", args[0], unlisted))
		}
	}
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		understood = err == nil
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !understood:
		a.complain(fmt.Errorf("%w\nSee %q", err, command.CommandPath()+" --help"))
		return ExitUsage
	}
	return a.fail(err)
}

// helpTopic returns the command of "help COMMAND" or "COMMAND --help".
func helpTopic(args []string) string {
	switch {
	case len(args) == 2 && args[0] == "help":
		return args[1]
	case len(args) == 2 && (args[1] == "--help" || args[1] == "-h"):
		return args[0]
	}
	return ""
}

func isUnknown(root *cobra.Command, name string) bool {
	_, _, err := root.Find([]string{name})
	return err != nil
}

// fail reports an error and returns its exit code.
func (a App) fail(err error) int {
	a.complain(err)
	switch {
	case errors.Is(err, control.ErrNotRunning):
		return ExitNotRunning
	case errors.Is(err, errNotReady):
		return ExitNotReady
	}
	return ExitFailure
}

// complain prints an error, unless the output has said it all.
func (a App) complain(err error) {
	if err.Error() != errNotReady.Error() {
		_, _ = fmt.Fprintln(a.Stderr, "keelson:", err) // there is nowhere else to say it
	}
}

func (a App) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "keelson",
		Short: "Turns a read-only image into a Kubernetes node, and keeps it one",
		Long: `Turns a read-only image into a Kubernetes node, and keeps it one.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not ready, 4 keelson is not running.`,
		Version:       release.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.AddCommand(
		a.runCommand(), a.statusCommand(), a.whyCommand(), a.waitCommand(), a.graphCommand(),
		a.validateCommand(), a.doctorCommand(), a.kubeconfigCommand(), a.versionCommand(),
		a.pluginsCommand(), a.pluginCommand(), a.reloadCommand(), a.bootsCommand(), a.blameCommand(), a.configCommand(), a.diffCommand(),
		a.logsCommand(), a.bundleCommand(),
		a.pauseCommand(), a.resumeCommand(), a.removeCommand(), a.pruneCommand(), a.overruleCommand(),
		a.drainCommand(), a.uncordonCommand(), a.rebootCommand(),
	)
	root.AddCommand(a.engineCommands()...)
	return root
}

func (a App) client() control.Client { return control.Client(control.Socket(a.Root)) }

func (a App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the release", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.print("keelson " + release.Version()) },
	}
}

func (a App) kubeconfigCommand() *cobra.Command {
	var valid time.Duration
	command := &cobra.Command{
		Use: "kubeconfig", Short: "Print an administrator's kubeconfig that expires", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kubeconfig, err := control.Kubeconfig.Do(cmd.Context(), a.client(), valid)
			if err == nil {
				_, err = a.Stdout.Write(kubeconfig)
			}
			return err
		},
	}
	command.Flags().DurationVar(&valid, "valid", 24*time.Hour, "how long it works")
	return command
}
