package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/hooks"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

const engineHoldKey = "engine-hold"

// engineHold keeps the engine down. The zero value lets it run.
type engineHold struct {
	// StoppedIn is the boot of a "keelson stop". In any later one there is nothing left to stop.
	StoppedIn string       `json:"stoppedIn,omitempty"`
	Halt      control.Halt `json:"halt,omitzero"`
	// restarting is not kept, so that after a crash the engine starts and no hook runs.
	restarting bool
}

// reason completes "the component is".
func (h engineHold) reason() string {
	switch {
	case h.restarting:
		return `stopped for "keelson restart"`
	case h.StoppedIn != "":
		return `stopped until "keelson start"`
	}
	return ""
}

func (l *loop) loadEngineHold(ctx context.Context) {
	var err error
	if l.engineHold, err = state.Load[engineHold](ctx, l.state.Host(), engineHoldKey); err != nil {
		l.Log.Error("cannot read whether the engine was stopped, so it starts", "cause", err)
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

// engineSwitch carries out "keelson stop", "start" and "restart", one at a time.
type engineSwitch struct {
	*daemon
	turn sync.Mutex
}

// handle has each verb finish under the host's context, whether or not its caller stays.
func (e *engineSwitch) handle(ctx context.Context, server *control.Server) {
	for call, verb := range map[control.Stream[control.Switch, string]]func(context.Context, control.Switch) error{
		control.Stop: e.stop, control.Start: e.start, control.Restart: e.restart,
	} {
		call.Handle(server, func(_ context.Context, request control.Switch, send func(string) error) error {
			if !e.turn.TryLock() {
				_ = send("waiting for an earlier stop or restart to end")
				e.turn.Lock()
			}
			defer e.turn.Unlock()
			return verb(progress.With(ctx, func(text, token string) {
				if token != hookOutput {
					e.Log.Info(string(call), "step", text)
				}
				_ = send(text)
			}), request)
		})
	}
	control.AwaitRelease.Handle(server, func(ctx context.Context, _ control.None) ([]string, error) {
		return e.downtime.AwaitRelease(ctx), nil
	})
}

// hookOutput marks what goes to the caller alone, as it may hold secrets.
const hookOutput = "hook output"

// finishStop ends a stop that the last host was killed in.
func (e *engineSwitch) finishStop(ctx context.Context) {
	e.turn.Lock()
	defer e.turn.Unlock()
	if hold, _ := e.held(ctx); hold.StoppedIn == e.bootID {
		if err := e.takeDown(ctx, hold.Halt); err != nil {
			e.Log.Warn(`the engine is not fully stopped: run "keelson stop" again`, "cause", err)
		}
	}
}

func (e *engineSwitch) held(ctx context.Context) (engineHold, error) {
	return inLoop(ctx, e.loop, func(context.Context) (engineHold, error) { return e.loop.engineHold, nil })
}

// hold takes effect only once it is on disk.
func (e *engineSwitch) hold(ctx context.Context, hold engineHold) error {
	_, err := inLoop(ctx, e.loop, func(ctx context.Context) (none control.None, err error) {
		v, err := e.current(ctx)
		if err != nil {
			return none, err
		}
		if hold != (engineHold{}) && len(v.Graph.Providers(sdk.Kubelet)) == 0 {
			return none, fmt.Errorf(`no component provides %s, so there is no engine to stop: see "keelson why"`, sdk.Kubelet)
		}
		if hold.StoppedIn != e.loop.engineHold.StoppedIn {
			if err := state.Save(ctx, e.state.Host(), engineHoldKey, hold); err != nil {
				return none, fmt.Errorf("nothing has changed, since it would not outlast a reboot: %w", err)
			}
		}
		e.loop.engineHold = hold
		e.loop.publish(ctx)
		return none, nil
	})
	return err
}

// holdIfAllowed asks the Guards and the other nodes first, unless the engine is down already.
func (e *engineSwitch) holdIfAllowed(ctx context.Context, verb string, request control.Switch, hold engineHold) error {
	before, err := e.held(ctx)
	if err != nil {
		return err
	}
	if before.StoppedIn != "" {
		return e.hold(ctx, hold)
	}
	allowed := false
	outage := sdk.Outage{Reason: "keelson " + verb, AllowStop: request.AllowStop, Force: request.Force}
	err = e.downtime.Halt(ctx, outage, func() error {
		allowed = true
		return e.hold(ctx, hold)
	})
	if allowed {
		return err
	}
	return calledOff(err, verb, request.Force)
}

func (e *engineSwitch) stop(ctx context.Context, request control.Switch) error {
	if err := e.holdIfAllowed(ctx, "stop", request, engineHold{StoppedIn: e.bootID, Halt: request.Halt}); err != nil {
		return err
	}
	if err := e.takeDown(ctx, request.Halt); err != nil {
		return fmt.Errorf("%w\nthe engine stays down; \"keelson stop\" tries the rest again", err)
	}
	return nil
}

func (e *engineSwitch) start(ctx context.Context, _ control.Switch) error {
	return e.hold(ctx, engineHold{})
}

// restart starts the engine whatever fails, since there may be nobody at the device.
func (e *engineSwitch) restart(ctx context.Context, request control.Switch) error {
	all, others, err := hooks.List(e.path(hooks.Dir))
	if err != nil {
		return fmt.Errorf("nothing has changed: %w", err)
	}
	for _, name := range others {
		progress.Report(ctx, fmt.Sprintf("passing over %s/%s, which is not an executable file", hooks.Dir, name), name)
	}
	if err := e.holdIfAllowed(ctx, "restart", request, engineHold{restarting: true}); err != nil {
		return err
	}
	if err = e.takeDown(ctx, request.Halt); err == nil {
		err = runHooks(ctx, all, request.Halt)
	} else if len(all) > 0 {
		err = fmt.Errorf("no hook was run, since not all has stopped: %w", err)
	}
	progress.Report(ctx, "starting the engine", "start")
	if startErr := e.start(ctx, request); startErr != nil || err == nil {
		return errors.Join(err, startErr)
	}
	return fmt.Errorf("%w\nthe engine is starting all the same", err)
}

func runHooks(ctx context.Context, all []hooks.Hook, halt control.Halt) error {
	var failures []error
	for _, hook := range all {
		progress.Report(ctx, "running hook "+hook.Name(), hook.Name())
		output, err := hook.Run(ctx, halt.HookTimeout)
		if output = strings.TrimSpace(output); output != "" {
			progress.Report(ctx, "  "+strings.ReplaceAll(output, "\n", "\n  "), hookOutput)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
