// Package engine serves "keelson stop", "start" and "restart", which take the Kubernetes engine down and up.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/hooks"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/scheduler/stopping"
	"keelson.dev/keelson/host/services/pods"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

// Outages asks the Guards and the other nodes whether this one may go down.
type Outages interface {
	// Halt calls stop if it may.
	Halt(ctx context.Context, outage sdk.Outage, stop func() error) error
	AwaitRelease(ctx context.Context) []string
}

// Switch is the feature that carries out the commands, one at a time.
type Switch struct {
	feature.Env
	Queue   running.Queue
	Stopper *stopping.Stopper
	Outages Outages

	// busy is locked throughout a command.
	busy sync.Mutex
	// stop belongs to the queue.
	stop stopState
}

// hookOutput is the progress token of text that goes to the caller alone, as it may contain secrets.
const hookOutput = "hook output"

// Register serves the commands. Each finishes under ctx, the host's, whether or not its caller stays.
func (s *Switch) Register(ctx context.Context, registry *feature.Registry) {
	var err error
	if s.stop, err = state.Load[stopState](ctx, s.State, stateKey); err != nil {
		s.Log.Error("cannot read whether the engine was stopped, so it starts", "cause", err)
	}
	registry.Plan(s.plan)
	registry.Go(s.finishStop)

	handle := func(call control.Stream[control.Switch, string], command func(context.Context, control.Switch) error) {
		call.Handle(registry.Control, func(_ context.Context, request control.Switch, send func(string) error) error {
			if !s.busy.TryLock() {
				_ = send("waiting for an earlier stop or restart to end")
				s.busy.Lock()
			}
			defer s.busy.Unlock()
			return command(progress.With(ctx, func(text, token string) {
				if token != hookOutput {
					s.Log.Info(string(call), "step", text)
				}
				_ = send(text)
			}), request)
		})
	}
	handle(control.Stop, s.stopEngine)
	handle(control.Start, s.start)
	handle(control.Restart, s.restart)
	control.AwaitRelease.Handle(registry.Control, func(ctx context.Context, _ control.None) ([]string, error) {
		return s.Outages.AwaitRelease(ctx), nil
	})
}

func (s *Switch) stopEngine(ctx context.Context, request control.Switch) error {
	if err := s.setIfAllowed(ctx, "stop", request, stopState{StoppedIn: s.BootID, Halt: request.Halt}); err != nil {
		return err
	}
	if err := s.takeDown(ctx, request.Halt); err != nil {
		return fmt.Errorf("%w\nthe engine stays down; \"keelson stop\" tries the rest again", err)
	}
	return nil
}

// finishStop ends a stop that the last host was killed in.
func (s *Switch) finishStop(ctx context.Context) {
	s.busy.Lock()
	defer s.busy.Unlock()
	if stop, _ := s.get(ctx); stop.StoppedIn == s.BootID {
		if err := s.takeDown(ctx, stop.Halt); err != nil {
			s.Log.Warn(`the engine is not fully stopped: run "keelson stop" again`, "cause", err)
		}
	}
}

func (s *Switch) start(ctx context.Context, _ control.Switch) error { return s.set(ctx, stopState{}) }

// restart starts the engine whatever fails, since there may be nobody at the device.
func (s *Switch) restart(ctx context.Context, request control.Switch) error {
	all, others, err := hooks.List(s.Path(hooks.Dir))
	if err != nil {
		return fmt.Errorf("nothing has changed: %w", err)
	}
	for _, name := range others {
		progress.Report(ctx, fmt.Sprintf("passing over %s/%s, which is not an executable file", hooks.Dir, name), name)
	}
	if err := s.setIfAllowed(ctx, "restart", request, stopState{restarting: true}); err != nil {
		return err
	}
	if err = s.takeDown(ctx, request.Halt); err == nil {
		err = runHooks(ctx, all, request.HookTimeout)
	} else if len(all) > 0 {
		err = fmt.Errorf("no hook was run, since not all has stopped: %w", err)
	}
	progress.Report(ctx, "starting the engine", "start")
	if startErr := s.start(ctx, request); startErr != nil || err == nil {
		return errors.Join(err, startErr)
	}
	return fmt.Errorf("%w\nthe engine is starting all the same", err)
}

func runHooks(ctx context.Context, all []hooks.Hook, limit time.Duration) error {
	var failures []error
	for _, hook := range all {
		progress.Report(ctx, "running hook "+hook.Name(), hook.Name())
		output, err := hook.Run(ctx, limit)
		if output = strings.TrimSpace(output); output != "" {
			progress.Report(ctx, "  "+strings.ReplaceAll(output, "\n", "\n  "), hookOutput)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// takeDown stops the kubelet before the pods, which it would start again, and
// other services after the pods, which may use them.
func (s *Switch) takeDown(ctx context.Context, halt control.Halt) error {
	v, err := s.Running.Current(ctx)
	if err != nil {
		return err
	}
	nodes, kubelets := behindKubelet(v.Graph), v.Graph.Providers(sdk.Kubelet)
	if err := s.Stopper.Stop(ctx, nodes); err != nil {
		return err
	}
	if err := s.Stopper.StopServices(ctx, v, kubelets, nodes); err != nil {
		return err
	}
	if v.Has(sdk.Runtime) {
		err = pods.Stop(ctx, s.Root, halt.Grace)
	}
	rest := slices.DeleteFunc(slices.Clone(nodes), func(n *graph.Node) bool { return slices.Contains(kubelets, n) })
	return errors.Join(err, s.Stopper.StopServices(ctx, v, rest, nodes))
}
