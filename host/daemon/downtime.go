package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk"
)

func (d *daemon) newDowntime() *disruption.Keeper {
	return &disruption.Keeper{Options: disruption.Options{
		Kube: d.kube.For(cluster.Manager), Facts: facts{d}, State: d.state.Host(), BootID: d.bootID, Guards: d.askGuards,
		// An engine that is broken for now may still have a cluster.
		Clustered: func() bool {
			v := d.view.Load()
			return v.Snapshot == nil || v.Config.Board.Cluster.Engine != "" || len(v.Graph.Providers(sdk.KubernetesAPI)) > 0
		},
		Ready: d.recovered, Stuck: d.stuck,
		Lone: func() bool {
			v := d.view.Load()
			return v.Snapshot != nil && v.Config.Board.Cluster.Endpoint == "" &&
				v.Config.Board.Node.Role == sdk.ControlPlane
		},
		Stopped: func(ctx context.Context) bool {
			v, err := d.current(ctx)
			return err == nil && v.engineHeld
		},
	}}
}

func (d *daemon) askGuards(ctx context.Context, disruption sdk.Disruption) error {
	v, err := d.current(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, scheduler.CheckTimeout)
	defer cancel()
	refusals := make([]error, len(v.Graph.Nodes))
	var asking sync.WaitGroup
	for i, node := range v.Graph.Nodes {
		asking.Go(func() { refusals[i] = component{d, v, node}.guardUnlessMending(ctx, disruption) })
	}
	asking.Wait()
	return errors.Join(refusals...)
}

// guard counts no answer as a refusal.
func (c component) guard(ctx context.Context, disruption sdk.Disruption) error {
	if c.node.Name == graph.PluginNode(c.node.Plugin) {
		return fmt.Errorf("plugin %s cannot be asked about the %s: %s", c.node.Plugin, disruption.Action, c.node.Fault)
	}
	if c.node.Guard == nil || c.node.NotApplicable != "" {
		return nil
	}
	err := c.node.Guard(ctx, c.host(), disruption)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s gave no answer about the %s in %s", c.node.Name, disruption.Action, scheduler.CheckTimeout)
	}
	return fmt.Errorf("%s refuses the %s: %w", c.node.Name, disruption.Action, err)
}

// disrupt drains the node for an operator, and reboots it if that is the action.
func (d *daemon) disrupt(ctx context.Context, outage sdk.Outage, send func(string) error) error {
	if outage.Action == sdk.Reboot && strings.TrimSpace(outage.Reason) == "" {
		return errors.New("a reboot needs a --reason, for the next boot to show")
	}
	ctx = progress.With(ctx, func(text, _ string) {
		d.Log.Info(string(outage.Action), "step", text)
		_ = send(text) // a caller that has gone ends ctx
	})
	if err := d.downtime.Drain(ctx, outage); err != nil {
		return calledOff(err, string(outage.Action), outage.Force)
	}
	if outage.Action != sdk.Reboot {
		return send(`drained, until "keelson uncordon"`)
	}
	return d.rebootDrained(ctx, outage.Reason, func() { _ = send(control.Rebooting) })
}

func calledOff(refusal error, verb string, forced bool) error {
	if refusal == nil || forced {
		return refusal
	}
	return fmt.Errorf("%w\nthe %s is called off; --force overrules", refusal, verb)
}

func (d *daemon) rebootDrained(ctx context.Context, reason string, announce func()) error {
	ctx = context.WithoutCancel(ctx) // the shutdown may end the caller first
	d.stopAll(ctx)
	announce()
	if err := (power{d}).Reboot(ctx, reason); err != nil {
		return errors.Join(err, d.setRebooting(ctx, false), d.downtime.Abandon(ctx))
	}
	return nil
}

// downtime implements [sdk.Downtime].
type downtime struct {
	*disruption.Keeper
	daemon *daemon
}

func (d downtime) Reboot(ctx context.Context, outage sdk.Outage) error {
	if outage.Action == sdk.Drain || strings.TrimSpace(outage.Reason) == "" {
		return sdk.Permanent(errors.New("a reboot needs the action reboot or upgrade, and a reason for the next boot to show"))
	}
	if !d.Drained(ctx, outage.Action) {
		if err := d.Drain(ctx, outage); err != nil {
			return err
		}
	}
	return d.daemon.rebootDrained(ctx, outage.Reason, func() {})
}
