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

func (a App) engineCommands() []*cobra.Command {
	halt := control.Switch{Halt: control.Halt{Grace: pods.DefaultGrace, HookTimeout: hooks.DefaultTimeout}}
	timeout := defaultTimeout
	command := func(use, summary string, run func(context.Context) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: summary, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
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
			judge := func(device report.Device) (report.Verdict, error) { return device.Explain("") }
			if err := a.await(ctx, timeout, judge); err != nil {
				return err
			}
			held, err := control.AwaitRelease.Do(ctx, a.client(), control.None{})
			return errors.Join(err, a.print(held...))
		}
	}
	stop := command("stop", `Stop the engine and its pods until "keelson start"; this outlasts reboots`, func(ctx context.Context) error {
		if err := control.Stop.Do(ctx, a.client(), halt, func(step string) error { return a.print(step) }); err != nil {
			return err
		}
		return a.print(`stopped until "keelson start"`)
	})
	start := command("start", "Start the engine and its pods again, and wait until the device is ready", bringUp(control.Start))
	restart := command("restart", "Stop the engine and its pods, run the hooks in "+hooks.Dir+", and start them", bringUp(control.Restart))
	// The init system calls this at shutdown, when the host and the kubelet have gone.
	stopPods := command("stop-pods", "Stop every pod, in order", func(ctx context.Context) error {
		return pods.Stop(progress.With(ctx, func(step, _ string) { _ = a.print(step) }), a.Root, halt.Grace)
	})
	stopPods.Hidden = true

	for _, c := range []*cobra.Command{stop, restart, stopPods} {
		c.Flags().DurationVar(&halt.Grace, "grace", halt.Grace, "the most that a workload gets to end, whatever its own grace period")
	}
	for _, c := range []*cobra.Command{stop, restart} {
		c.Flags().BoolVar(&halt.AllowStop, "allow-stop", false, "let workloads such as virtual machines be stopped")
		c.Flags().BoolVar(&halt.Force, "force", false, "overrule plugins and other nodes")
	}
	for _, c := range []*cobra.Command{start, restart} {
		c.Flags().DurationVar(&timeout, "timeout", timeout, "stop waiting for readiness after this long; 0 waits for ever")
	}
	restart.Flags().DurationVar(&halt.HookTimeout, "hook-timeout", halt.HookTimeout, "kill a hook after this long")
	return []*cobra.Command{stop, start, restart, stopPods}
}
