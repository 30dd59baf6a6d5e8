// Package downtime drains and reboots this node, for an operator or for a plugin. It asks the components'
// Guards and stops the components. Package disruption has the cluster's lock, the cordon and the evictions.
package downtime

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
)

// Trials compares the device with how it was under the last OS release.
type Trials interface {
	RecordBaseline(ctx context.Context)
	Recovered() bool
	Stuck() bool
}

// Stopper stops the components before a reboot, and resumes them if that fails.
type Stopper interface {
	StopForReboot(ctx context.Context)
	Resume(ctx context.Context) error
}

// Service takes the node out of service and back. Once registered, it implements [sdk.Downtime].
type Service struct {
	feature.Env
	Hosts     *sdkhost.Builder
	Trials    Trials
	Stopper   Stopper
	RebootNow func(ctx context.Context, reason string) error

	*disruption.Manager
	silences disruption.Silences
}

// Register serves "keelson drain", "reboot" and "uncordon", and puts the node back in service after a reboot.
func (s *Service) Register(registry *feature.Registry) {
	s.Manager = &disruption.Manager{Options: disruption.Options{
		Kube: s.Hosts.Kube.For(feature.FieldManager), Facts: s.Facts, State: s.State, BootID: s.BootID,
		Clustered: s.clustered, Lone: s.lone, Stopped: s.engineStopped,
		Guards: s.askGuards, Ready: s.Trials.Recovered, Stuck: s.Trials.Stuck,
	}}
	registry.Follow(s.Log, s.Recover)
	registry.Warn(s.Warnings)
	control.Disrupt.Handle(registry.Control, s.disrupt)
	control.AskOutage.Handle(registry.Control, func(ctx context.Context, outage sdk.Outage) (control.None, error) {
		return control.None{}, s.Ask(ctx, outage)
	})
	control.Uncordon.Handle(registry.Control, func(ctx context.Context, _ control.None) (control.None, error) {
		return control.None{}, s.Uncordon(ctx)
	})
}

// clustered is also true for an engine that is broken for now, which may still have a cluster.
func (s *Service) clustered() bool {
	v := s.Running.Latest()
	return v.Snapshot == nil || v.Config.Board.Cluster.Engine != "" || v.Has(sdk.KubernetesAPI)
}

func (s *Service) lone() bool {
	v := s.Running.Latest()
	return v.Snapshot != nil && v.Config.Board.Cluster.Endpoint == "" && roles.Of(v.Config.Board.Node.Role).Decides
}

func (s *Service) engineStopped(ctx context.Context) bool {
	v, err := s.Running.Current(ctx)
	return err == nil && v.EngineStopped
}

// Drain implements [sdk.Downtime]. It first records what works, for the trial that may follow.
func (s *Service) Drain(ctx context.Context, outage sdk.Outage) error {
	s.Trials.RecordBaseline(ctx)
	return s.Manager.Drain(ctx, outage)
}

// Reboot implements [sdk.Downtime].
func (s *Service) Reboot(ctx context.Context, outage sdk.Outage) error {
	if outage.Action == sdk.Drain || strings.TrimSpace(outage.Reason) == "" {
		err := errors.New("a reboot needs the action reboot or upgrade, and a reason for the next boot to show")
		return sdk.Permanent(err)
	}
	if !s.Drained(ctx, outage.Action) {
		if err := s.Drain(ctx, outage); err != nil {
			return err
		}
	}
	return s.rebootDrained(ctx, outage.Reason, func() {})
}

// disrupt drains the node for an operator, and reboots it if that is the action.
func (s *Service) disrupt(ctx context.Context, outage sdk.Outage, send func(string) error) error {
	if outage.Action == sdk.Reboot && strings.TrimSpace(outage.Reason) == "" {
		return errors.New("a reboot needs a --reason, for the next boot to show")
	}
	ctx = progress.With(ctx, func(text, _ string) {
		s.Log.Info(string(outage.Action), "step", text)
		_ = send(text) // a caller that has gone ends ctx
	})
	if err := s.Drain(ctx, outage); err != nil {
		return CalledOff(err, string(outage.Action), outage.Force)
	}
	if outage.Action != sdk.Reboot {
		return send(`drained, until "keelson uncordon"`)
	}
	return s.rebootDrained(ctx, outage.Reason, func() { _ = send(control.Rebooting) })
}

// CalledOff adds to the refusal of an operator's command, if there is one, that --force overrules it.
func CalledOff(refusal error, command string, forced bool) error {
	if refusal == nil || forced {
		return refusal
	}
	return fmt.Errorf("%w\nthe %s is called off; --force overrules", refusal, command)
}

func (s *Service) rebootDrained(ctx context.Context, reason string, announce func()) error {
	ctx = context.WithoutCancel(ctx) // the shutdown may end the caller first
	s.Stopper.StopForReboot(ctx)
	announce()
	if err := s.RebootNow(ctx, reason); err != nil {
		return errors.Join(err, s.Stopper.Resume(ctx), s.Abandon(ctx))
	}
	return nil
}
