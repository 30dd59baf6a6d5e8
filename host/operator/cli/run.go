package cli

import (
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/host/operator/logs"
	"keelson.dev/keelson/host/services/initsys"
	"keelson.dev/keelson/sdk"
)

// logLimit is the size at which the log file is rotated.
const logLimit = 2 << 20

func (a App) runCommand() *cobra.Command {
	var logPath string
	var notifier initsys.Notifier
	command := &cobra.Command{
		Use: "run", Short: "Run the keelson daemon; systemd or OpenRC starts this", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Until it is handled, SIGHUP kills.
			reloads := make(chan os.Signal, 1)
			signal.Notify(reloads, syscall.SIGHUP)

			options := &hclog.LoggerOptions{Output: a.Stderr}
			if logPath != "" {
				file := logs.NewWriter(logPath, logLimit)
				defer func() { _ = file.Close() }() // every line was written when it came
				options.Output = file
			}
			log := hclog.New(options)
			system, err := initsys.New(initsys.Options{RunDir: filepath.Join(a.Root, sdk.RunDir), Log: log.Named("init")})
			if err == nil {
				defer system.Close()
				err = daemon.Run(cmd.Context(), daemon.Options{
					Root: a.Root, Environ: a.Environ, Log: log, Init: system, Notifier: notifier, Reloads: reloads,
				})
			}
			if err != nil && logPath != "" {
				log.Error("cannot run", "cause", err)
			}
			return err
		},
	}
	command.Flags().StringVar(&logPath, "log-file", "", "log to this file, rotating it, and not to standard error")
	command.Flags().StringVar(&notifier.Heartbeat, "heartbeat", "",
		"create this file every 30s while keelson is healthy, for an init system with no watchdog")
	return command
}
