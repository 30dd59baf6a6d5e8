// Package stopping stops components and their services, for a reboot, for "keelson stop" and for a removal.
// It reports its steps through package progress.
package stopping

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
)

// timeout gives a pod its usual 30 s to end, and its volume time to detach.
const timeout = 2 * time.Minute

// Stopper calls the components' Stop, dependents first, and stops their services.
type Stopper struct {
	feature.Env
	Queue    running.Queue
	Hosts    *sdkhost.Builder
	Services sdk.Services

	// rebooting lasts from the first Stop before a reboot until that fails. It belongs to the queue.
	rebooting bool
}

// Register keeps the scheduler from repairing what is stopped for a reboot.
func (s *Stopper) Register(registry *feature.Registry) {
	registry.Plan(func(_ context.Context, v *running.View) {
		for _, node := range v.Graph.Nodes {
			if s.rebooting && hasStop(node) {
				v.Tasks[node.Name].Stopped = "stopped for the reboot"
			}
		}
	})
}

func hasStop(node *graph.Node) bool { return node.Live() && node.Stop != nil }

// StopForReboot calls each component's Stop, once no repair can undo it.
func (s *Stopper) StopForReboot(ctx context.Context) {
	v := s.Running.Latest()
	if v.Snapshot == nil {
		return
	}
	nodes := slices.DeleteFunc(slices.Clone(v.Graph.Nodes), func(n *graph.Node) bool { return !hasStop(n) })
	err := s.setRebooting(ctx, true)
	if err == nil {
		err = s.awaitStopped(ctx, nodes)
	}
	if err != nil {
		progress.Report(ctx, "going on although "+err.Error(), "repair")
	}
	s.callStop(ctx, nodes)
}

// Resume lets the components run again after a reboot that failed.
func (s *Stopper) Resume(ctx context.Context) error { return s.setRebooting(ctx, false) }

func (s *Stopper) setRebooting(ctx context.Context, rebooting bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := s.Queue.Do(ctx, func(ctx context.Context) error {
		if s.Running.Latest().Snapshot != nil {
			s.rebooting = rebooting
			s.Queue.Publish(ctx)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the host has been busy with another change for %s: %w", timeout, err)
	}
	return nil
}

// Stop waits until the scheduler has stopped these components' tasks, and then calls their Stop.
func (s *Stopper) Stop(ctx context.Context, nodes []*graph.Node) error {
	err := s.awaitStopped(ctx, nodes)
	if err == nil {
		s.callStop(ctx, nodes)
	}
	return err
}

// awaitStopped returns once no Apply is left that could start something again.
func (s *Stopper) awaitStopped(ctx context.Context, nodes []*graph.Node) error {
	expired := time.After(timeout)
	for {
		statuses, changed := s.Running.Scheduler.Statuses()
		busy := slices.IndexFunc(nodes, func(n *graph.Node) bool { return statuses[n.Name].State != scheduler.Stopped })
		if busy < 0 {
			return nil
		}
		select {
		case <-changed:
		case <-expired:
			return fmt.Errorf("%s has not ended its work in %s", nodes[busy].Name, timeout)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// callStop takes dependents first. One that fails is reported and skipped.
func (s *Stopper) callStop(ctx context.Context, nodes []*graph.Node) {
	for _, node := range slices.Backward(nodes) {
		if !hasStop(node) {
			continue
		}
		progress.Report(ctx, "stopping "+node.Name, node.Name)
		limited, cancel := context.WithTimeout(ctx, timeout)
		if err := node.Stop(limited, s.Hosts.For(node)); err != nil {
			progress.Report(ctx, "going on although "+node.Name+" did not stop: "+err.Error(), node.Name)
		}
		cancel()
	}
}

// StopServices stops the services of some components, but for those that a component which is not going uses too.
func (s *Stopper) StopServices(ctx context.Context, v *running.View, nodes, going []*graph.Node) error {
	var failures []error
	for _, node := range slices.Backward(nodes) {
		for _, service := range node.Services {
			if slices.ContainsFunc(v.Graph.Nodes, func(n *graph.Node) bool {
				return n.Live() && !slices.Contains(going, n) && slices.Contains(n.Services, service)
			}) {
				continue
			}
			progress.Report(ctx, "stopping service "+service, service)
			quiet, cancel := context.WithTimeout(progress.With(ctx, func(string, string) {}), timeout)
			if err := s.Services.Stop(quiet, service); !errors.Is(err, sdk.ErrNotFound) {
				failures = append(failures, err)
			}
			cancel()
		}
	}
	return errors.Join(failures...)
}
