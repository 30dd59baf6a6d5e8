package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/cluster/downtime"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

const stateKey = "engine-hold"

// stopState keeps the engine down. The zero value lets it run.
type stopState struct {
	// StoppedIn is the boot of a "keelson stop". In any later one there is nothing left to stop.
	StoppedIn string       `json:"stoppedIn,omitempty"`
	Halt      control.Halt `json:"halt,omitzero"`
	// restarting is not stored, so that after a crash the engine starts and no hook runs.
	restarting bool
}

// reason completes "the component is".
func (s stopState) reason() string {
	switch {
	case s.restarting:
		return `stopped for "keelson restart"`
	case s.StoppedIn != "":
		return `stopped until "keelson start"`
	}
	return ""
}

// plan keeps the scheduler from starting what is stopped.
func (s *Switch) plan(_ context.Context, v *running.View) {
	v.EngineStopped = s.stop.reason() != ""
	for _, node := range behindKubelet(v.Graph) {
		task := v.Tasks[node.Name]
		task.Stopped = cmp.Or(task.Stopped, s.stop.reason())
	}
}

// behindKubelet returns the kubelet's providers and all that waits for them, in the graph's order.
func behindKubelet(g *graph.Graph) []*graph.Node {
	var behind []*graph.Node
	reached := map[string]bool{}
	for _, node := range g.Nodes {
		if node.Offers(sdk.Kubelet) || slices.ContainsFunc(node.Edges, func(e graph.Edge) bool { return reached[e.On] }) {
			if reached[node.Name] = true; node.Live() {
				behind = append(behind, node)
			}
		}
	}
	return behind
}

func (s *Switch) get(ctx context.Context) (stop stopState, err error) {
	err = s.Queue.Do(ctx, func(context.Context) error {
		stop = s.stop
		return nil
	})
	return stop, err
}

// set takes effect only once the state is on disk.
func (s *Switch) set(ctx context.Context, next stopState) error {
	return s.Queue.Do(ctx, func(ctx context.Context) error {
		v, err := s.Running.Current(ctx)
		if err != nil {
			return err
		}
		if next != (stopState{}) && !v.Has(sdk.Kubelet) {
			return fmt.Errorf(`no component provides %s, so there is no engine to stop: see "keelson why"`, sdk.Kubelet)
		}
		if next.StoppedIn != s.stop.StoppedIn {
			if err := state.Save(ctx, s.State, stateKey, next); err != nil {
				return fmt.Errorf("nothing has changed, since it would not outlast a reboot: %w", err)
			}
		}
		s.stop = next
		s.Queue.Publish(ctx)
		return nil
	})
}

// setIfAllowed asks the Guards and the other nodes first, unless the engine is down already.
func (s *Switch) setIfAllowed(ctx context.Context, command string, request control.Switch, next stopState) error {
	before, err := s.get(ctx)
	if err != nil {
		return err
	}
	if before.StoppedIn != "" {
		return s.set(ctx, next)
	}
	allowed := false
	outage := sdk.Outage{Reason: "keelson " + command, AllowStop: request.AllowStop, Force: request.Force}
	err = s.Outages.Halt(ctx, outage, func() error {
		allowed = true
		return s.set(ctx, next)
	})
	if allowed {
		return err
	}
	return downtime.CalledOff(err, command, request.Force)
}
