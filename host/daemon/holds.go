package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/services/state"
)

const holdsKey = "holds"

// holds keep repair from undoing what an operator asked for, across reboots.
// The key is a component's name.
type holds map[string]hold

type hold struct {
	Kind holdKind `json:"kind"`
	// DeleteData is the operator's word for a removal.
	DeleteData bool `json:"deleteData,omitempty"`
	// Kept names the objects that a finished removal has left, and why.
	Kept string `json:"kept,omitempty"`
}

type holdKind string

const (
	paused   holdKind = "paused"
	removing holdKind = "removing"
	removed  holdKind = "removed"
)

func (l *loop) loadHolds(ctx context.Context) {
	var err error
	if l.holds, err = state.Load[holds](ctx, l.state.Host(), holdsKey); err != nil {
		l.holdsFault = fmt.Errorf("cannot read which components are paused or removed, so none is: %w", err)
		l.Log.Error(l.holdsFault.Error())
	}
}

// setHolds takes effect only once it is on disk. The zero hold releases.
func (l *loop) setHolds(ctx context.Context, names []string, h hold) error {
	if l.holdsFault != nil {
		return l.holdsFault
	}
	next := holds{}
	maps.Copy(next, l.holds)
	for _, name := range names {
		if next[name] = h; h.Kind == "" {
			delete(next, name)
		}
	}
	if err := state.Save(ctx, l.state.Host(), holdsKey, next); err != nil {
		return fmt.Errorf("nothing has changed, since it would not outlast a reboot: %w", err)
	}
	l.holds = next
	l.publish(ctx)
	return nil
}

func (h holds) absent() map[string]string {
	absent := map[string]string{}
	for name, hold := range h {
		if hold.Kind == removed {
			absent[name] = fmt.Sprintf(`it was removed; "keelson resume %s" installs it again`, name)
			if hold.Kept != "" {
				absent[name] += control.KeptAfterRemoval + hold.Kept
			}
		}
	}
	return absent
}

// held returns a component's task as its hold would have it.
func (l *loop) held(task scheduler.Task, c component) scheduler.Task {
	switch hold := l.holds[task.Name]; hold.Kind {
	case paused:
		task.Hold = fmt.Sprintf(`paused until "keelson resume %s"`, task.Name)
	case removing:
		return l.removalTask(task, c, hold)
	case removed:
	}
	return task
}

func (l *loop) pause(ctx context.Context, name string) ([]string, error) {
	names, err := l.pick(ctx, name, func(node *graph.Node) bool { return node.Live() && l.holds[node.Name].Kind == "" })
	if err != nil {
		return nil, err
	}
	return names, l.setHolds(ctx, names, hold{Kind: paused})
}

func (l *loop) resume(ctx context.Context, name string) ([]string, error) {
	names, err := l.pick(ctx, name, func(node *graph.Node) bool { return l.holds[node.Name].Kind != "" })
	if err != nil {
		return nil, err
	}
	return names, l.setHolds(ctx, names, hold{})
}

func (l *loop) pick(ctx context.Context, name string, wanted func(*graph.Node) bool) ([]string, error) {
	v, err := l.current(ctx)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, errors.New(`name a component: "keelson status" lists them`)
	}
	return v.pick(name, wanted)
}
