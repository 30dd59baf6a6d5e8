// Package running says what the host runs at this moment: the config, the plugins and the graph, and how each
// component stands. Package reload replaces that, and all other features read it.
package running

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/reads"
)

// State pairs the current [View] with the scheduler that runs its tasks. It is safe for concurrent use.
type State struct {
	Scheduler *scheduler.Scheduler
	// PluginHealth tells Checks, by their plugin's name, that it went down or came back.
	PluginHealth reads.Topics[string]

	view    atomic.Pointer[View]
	changes reads.Topics[struct{}]
	// publishing keeps a report from pairing a new view with the old tasks.
	publishing sync.RWMutex
}

// NewState returns a state in which nothing runs yet.
func NewState(log hclog.Logger) *State {
	s := &State{Scheduler: scheduler.New(log)}
	s.view.Store(&View{Fault: "keelson is asking its plugins to describe themselves"})
	return s
}

// Latest returns the view, which has no Snapshot while nothing runs.
func (s *State) Latest() *View { return s.view.Load() }

// Current returns the view and notes it as read. It fails while nothing runs.
func (s *State) Current(ctx context.Context) (*View, error) {
	s.NoteRead(ctx)
	v := s.Latest()
	if v.Snapshot == nil {
		return nil, errors.New(v.Fault)
	}
	return v, nil
}

// NoteRead has the caller called again when the view is replaced.
func (s *State) NoteRead(ctx context.Context) { s.changes.Note(ctx, struct{}{}) }

// Subscribe calls wake, which must not block, each time that the view is replaced.
func (s *State) Subscribe(wake func()) (release func()) { return s.changes.Subscribe(struct{}{}, wake) }

// Publish replaces the view, and has the scheduler run its tasks until ctx ends.
func (s *State) Publish(ctx context.Context, v *View) {
	s.publishing.Lock()
	s.view.Store(v)
	if v.Snapshot != nil {
		s.Scheduler.Update(ctx, v.allTasks())
	}
	s.publishing.Unlock()
	s.changes.Changed(struct{}{})
}

// Statuses returns the view, the statuses of its tasks, and a channel that closes when one of those changes.
func (s *State) Statuses() (*View, map[string]scheduler.Status, <-chan struct{}) {
	s.publishing.RLock()
	defer s.publishing.RUnlock()
	statuses, changed := s.Scheduler.Statuses()
	return s.Latest(), statuses, changed
}

// Unready returns a provider of the capability that is not ready, or nil. It notes their states as read.
func (s *State) Unready(ctx context.Context, v *View, capability string) (*graph.Node, scheduler.Status) {
	for _, node := range v.Graph.Providers(capability) {
		if status := s.Scheduler.Status(ctx, node.Name); !status.State.Satisfies() {
			return node, status
		}
	}
	return nil, scheduler.Status{}
}

// Outputs merges the outputs of a name's providers, and notes them as read. The first in the graph wins.
func (s *State) Outputs(ctx context.Context, v *View, from string) map[string]string {
	merged := map[string]string{}
	for _, node := range slices.Backward(v.Graph.Providers(from)) {
		maps.Copy(merged, s.Scheduler.Outputs(ctx, node.Name))
	}
	return merged
}

// Queue makes the changes to what runs, one at a time.
type Queue interface {
	// Do runs a change between the others. Once begun it finishes, under the host's context, whether or not
	// its caller stays. A change must not call Do.
	Do(ctx context.Context, change func(context.Context) error) error
	// Publish builds a new view and puts it into effect. Only a change may call it.
	Publish(ctx context.Context)
}

// Queued returns a handler that runs handle in the queue.
func Queued[Request, Answer any](
	queue Queue, handle func(context.Context, Request) (Answer, error),
) func(context.Context, Request) (Answer, error) {
	return func(ctx context.Context, request Request) (answer Answer, err error) {
		err = queue.Do(ctx, func(ctx context.Context) (err error) {
			answer, err = handle(ctx, request)
			return err
		})
		return answer, err
	}
}
