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

// App is the environment that the command runs in.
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
		if unlisted != nil && err != nil && mayBePluginCommand(root, args[0]) {
			return a.fail(fmt.Errorf("%q is no built-in command, and the plugins cannot be asked: %w", args[0], unlisted))
		}
	}
	usageValid := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		usageValid = err == nil
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !usageValid:
		a.printError(fmt.Errorf("%w\nSee %q", err, command.CommandPath()+" --help"))
		return ExitUsage
	}
	return a.fail(err)
}

// fail reports an error and returns its exit code.
func (a App) fail(err error) int {
	a.printError(err)
	switch {
	case errors.Is(err, control.ErrNotRunning):
		return ExitNotRunning
	case errors.Is(err, errNotReady):
		return ExitNotReady
	}
	return ExitFailure
}

// printError prints an error, unless the output has said it all.
func (a App) printError(err error) {
	if err.Error() != errNotReady.Error() {
		_, _ = fmt.Fprintln(a.Stderr, "keelson:", err) // there is nowhere else to say it
	}
}

func (a App) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "keelson",
		Short: "Run and manage a Kubernetes node on a device with a read-only OS image",
		Long: `Run and manage a Kubernetes node on a device with a read-only OS image.

Run these commands as root on the device. If something is wrong, start with
"keelson why". A component is one part of the node that keelson sets up and keeps
working, such as containerd or an add-on; "keelson status" lists them. Plugins may
add commands of their own.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not ready, 4 keelson is not running.`,
		Version:       release.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.AddCommand(
		a.runCommand(), a.versionCommand(), a.kubeconfigCommand(),
		a.statusCommand(), a.whyCommand(), a.waitCommand(), a.graphCommand(), a.diffCommand(),
		a.bootsCommand(), a.blameCommand(), a.logsCommand(), a.bundleCommand(),
		a.configCommand(), a.validateCommand(), a.doctorCommand(), a.reloadCommand(),
		a.pluginsCommand(), a.pluginCommand(),
		a.pauseCommand(), a.resumeCommand(), a.removeCommand(), a.pruneCommand(), a.overruleCommand(),
		a.drainCommand(), a.uncordonCommand(), a.rebootCommand(), installCommand(),
	)
	root.AddCommand(a.engineCommands()...)
	return root
}

func (a App) client() control.Client { return control.Client(control.Socket(a.Root)) }

func (a App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Args:  cobra.NoArgs,
		Short: "Print Keelson's version",
		RunE:  func(*cobra.Command, []string) error { return a.print("keelson " + release.Version()) },
	}
}

func (a App) kubeconfigCommand() *cobra.Command {
	var valid time.Duration
	command := &cobra.Command{
		Use:   "kubeconfig",
		Args:  cobra.NoArgs,
		Short: "Print a kubeconfig with administrator rights that expires",
		Long: `Print a kubeconfig with administrator rights that expires, for use with kubectl.

The Kubernetes API must be up. On a worker, this prints the node's own kubeconfig.
To revoke every kubeconfig that this command has printed, run:

  kubectl -n kube-system delete serviceaccount keelson-operator`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kubeconfig, err := control.Kubeconfig.Do(cmd.Context(), a.client(), valid)
			if err == nil {
				_, err = a.Stdout.Write(kubeconfig)
			}
			return err
		},
	}
	command.Flags().DurationVar(&valid, "valid", 24*time.Hour, "how long until the kubeconfig expires")
	return command
}
