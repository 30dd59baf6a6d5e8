package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/lab"
	"keelson.dev/keelson/image/lab/machine"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec NAME [-- COMMAND...]",
		Short: "Run a command, or a shell, inside a node",
		Long:  "Run a command, or a shell, inside a node. Input, the terminal, signals and the exit code pass through.",
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: inLab(func(_ *cobra.Command, l lab.Lab, args []string) error {
			name, command := args[0], args[1:]
			if len(command) > 0 && command[0] == "--" {
				command = command[1:]
			}
			if len(command) == 0 {
				command = []string{"bash"}
			}
			signals := make(chan os.Signal, 1)
			signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
			child, err := l.Start(name, command)
			if errors.Is(err, machine.ErrNotRunning) {
				return fmt.Errorf("%w; unless it is rebooting, boot it with `keelson-image lab up %s`", err, name)
			} else if err != nil {
				return err
			}
			go forward(signals, child)
			return passOn(child.Wait())
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func forward(signals <-chan os.Signal, child machine.Command) {
	for s := range signals {
		foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
		typed := err == nil && foreground == unix.Getpgrp() && (s == syscall.SIGINT || s == syscall.SIGQUIT)
		if !typed { // the terminal has already sent those to the child
			_ = child.Signal(s)
		}
	}
}

// passOn reports a child's end as a shell would.
func passOn(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitCodeError(128 + status.Signal())
	}
	return exitCodeError(exit.ExitCode())
}
