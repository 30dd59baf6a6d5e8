// Package overrides remembers which components an operator has paused or removed, so that neither a repair
// nor a reboot undoes that. It serves "keelson pause" and "keelson resume".
package overrides

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/state"
)

const stateKey = "holds"

// Entry is what is stored of one component. The zero value is no override.
type Entry struct {
	Kind running.Override `json:"kind"`
	// DeleteData is the --delete-data of a removal.
	DeleteData bool `json:"deleteData,omitempty"`
	// Kept names the objects that a finished removal has left, and why.
	Kept string `json:"kept,omitempty"`
}

// entries is keyed by the component's name.
type entries map[string]Entry

// Store is the feature that has the overrides. Get and Set may only be called in the Queue.
type Store struct {
	feature.Env
	Queue running.Queue

	entries entries
	// unreadable says why the stored entries could not be read.
	unreadable error
}

// Register loads the overrides, and applies them to each view.
func (s *Store) Register(ctx context.Context, registry *feature.Registry) {
	var err error
	if s.entries, err = state.Load[entries](ctx, s.State, stateKey); err != nil {
		s.unreadable = fmt.Errorf("cannot read which components are paused or removed, so none is: %w", err)
		s.Log.Error(s.unreadable.Error())
	}
	registry.Absent = append(registry.Absent, s.removed)
	registry.Plan(s.plan)
	control.Pause.Handle(registry.Control, running.Queued(s.Queue, s.pause))
	control.Resume.Handle(registry.Control, running.Queued(s.Queue, s.resume))
}

// Get returns a component's override.
func (s *Store) Get(name string) Entry { return s.entries[name] }

// Set gives the components an override. It takes effect only once it is on disk.
func (s *Store) Set(ctx context.Context, entry Entry, names ...string) error {
	if s.unreadable != nil {
		return s.unreadable
	}
	next := entries{}
	maps.Copy(next, s.entries)
	for _, name := range names {
		if next[name] = entry; entry.Kind == "" {
			delete(next, name)
		}
	}
	if err := state.Save(ctx, s.State, stateKey, next); err != nil {
		return fmt.Errorf("nothing has changed, since it would not outlast a reboot: %w", err)
	}
	s.entries = next
	s.Queue.Publish(ctx)
	return nil
}

// Pick is like [running.View.Pick], but refuses to take no name for all components.
func (s *Store) Pick(ctx context.Context, name string, wanted func(*graph.Node) bool) ([]string, error) {
	v, err := s.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, errors.New(`name a component: "keelson status" lists them`)
	}
	return v.Pick(name, wanted)
}

func (s *Store) removed() map[string]string {
	reasons := map[string]string{}
	for name, entry := range s.entries {
		if entry.Kind == running.Removed {
			reasons[name] = fmt.Sprintf(`it was removed; "keelson resume %s" installs it again`, name)
			if entry.Kept != "" {
				reasons[name] += control.KeptAfterRemoval + entry.Kept
			}
		}
	}
	return reasons
}

func (s *Store) plan(_ context.Context, v *running.View) {
	if s.unreadable != nil {
		v.Warnings = append(v.Warnings, s.unreadable.Error())
	}
	for name, entry := range s.entries {
		v.Overrides[name] = entry.Kind
		if task := v.Tasks[name]; task != nil && entry.Kind == running.Paused {
			task.Paused = fmt.Sprintf(`paused until "keelson resume %s"`, name)
		}
	}
}

func (s *Store) pause(ctx context.Context, name string) ([]string, error) {
	names, err := s.Pick(ctx, name, func(node *graph.Node) bool { return node.Live() && s.Get(node.Name).Kind == "" })
	if err != nil {
		return nil, err
	}
	return names, s.Set(ctx, Entry{Kind: running.Paused}, names...)
}

func (s *Store) resume(ctx context.Context, name string) ([]string, error) {
	names, err := s.Pick(ctx, name, func(node *graph.Node) bool { return s.Get(node.Name).Kind != "" })
	if err != nil {
		return nil, err
	}
	return names, s.Set(ctx, Entry{}, names...)
}
