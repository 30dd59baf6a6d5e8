package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/hooks"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/pods"
)

// stopHelp ends the help of both "stop" and "restart".
const stopHelp = `No pod is moved to another node: to keep workloads running, use "keelson drain"
first. Only one node of a cluster may be taken down at a time, and any plugin may
refuse. Once begun, this runs to its end, even after Ctrl-C.`

func (a App) engineCommands() []*cobra.Command {
	halt := control.Switch{Halt: control.Halt{Grace: pods.DefaultGrace, HookTimeout: hooks.DefaultTimeout}}
	timeout := defaultTimeout
	command := func(use string, run func(context.Context) error) *cobra.Command {
		return &cobra.Command{Use: use, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			if halt.Grace < 0 || halt.HookTimeout <= 0 || timeout < 0 {
				return errors.New("--grace and --timeout cannot be negative, and --hook-timeout must be more than 0")
			}
			return run(cmd.Context())
		}}
	}
	bringUp := func(call control.Stream[control.Switch, string]) func(context.Context) error {
		return func(ctx context.Context) error {
			if err := call.Do(ctx, a.client(), halt, func(step string) error { return a.print(step) }); err != nil {
				return err
			}
			evaluate := func(device report.Device) (report.Verdict, error) { return device.Explain("") }
			if err := a.await(ctx, timeout, evaluate); err != nil {
				return err
			}
			lockNotes, err := control.AwaitRelease.Do(ctx, a.client(), control.None{})
			return errors.Join(err, a.print(lockNotes...))
		}
	}
	stop := command("stop", func(ctx context.Context) error {
		if err := control.Stop.Do(ctx, a.client(), halt, func(step string) error { return a.print(step) }); err != nil {
			return err
		}
		return a.print(`stopped until "keelson start"`)
	})
	stop.Short = `Stop Kubernetes and all pods on this node until "keelson start"`
	stop.Long = stop.Short + `, even
after a reboot. Keelson and containerd keep running.

` + stopHelp

	start := command("start", bringUp(control.Start))
	start.Short = `Start Kubernetes again after "keelson stop", and wait until the device is ready`

	restart := command("restart", bringUp(control.Restart))
	restart.Short = "Stop Kubernetes and all pods on this node, run the hooks, and start them again"
	restart.Long = restart.Short + `.
This waits until the device is ready. It also ends a "keelson stop".

The hooks are the executables in ` + hooks.Dir + `. They run as root, in the
order of their names, while Kubernetes is down. If one fails or times out, the
others still run and Kubernetes starts, but the command fails.

` + stopHelp

	// The init system calls this at shutdown, when the host and the kubelet have gone.
	stopPods := command("stop-pods", func(ctx context.Context) error {
		return pods.Stop(progress.With(ctx, func(step, _ string) { _ = a.print(step) }), a.Root, halt.Grace)
	})
	stopPods.Short, stopPods.Hidden = "Stop every pod, workloads first", true

	for _, c := range []*cobra.Command{stop, restart, stopPods} {
		c.Flags().DurationVar(&halt.Grace, "grace", halt.Grace,
			"the longest that a workload gets to shut down, even if its own grace period is longer")
	}
	for _, c := range []*cobra.Command{stop, restart} {
		c.Flags().BoolVar(&halt.AllowStop, "allow-stop", false, "allow virtual machines to be shut down")
		c.Flags().BoolVar(&halt.Force, "force", false, "go on even if plugins or other nodes refuse")
	}
	for _, c := range []*cobra.Command{start, restart} {
		c.Flags().DurationVar(&timeout, "timeout", timeout, "stop waiting for readiness after this long; 0 means no limit")
	}
	restart.Flags().DurationVar(&halt.HookTimeout, "hook-timeout", halt.HookTimeout, "kill a hook after this long")
	return []*cobra.Command{stop, start, restart, stopPods}
}
