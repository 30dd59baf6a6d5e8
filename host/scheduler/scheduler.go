// Package scheduler applies a graph of tasks and keeps them ready. Each task
// starts the moment what it waits for is ready, retries for ever, and is
// checked again when something it read changes. The package does no I/O.
package scheduler

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
)

// Scheduler runs one worker for each task.
type Scheduler struct {
	log     hclog.Logger
	running sync.WaitGroup
	outputs reads.Topics[string]
	states  reads.Topics[string]

	mu      sync.Mutex
	workers map[string]*worker
	// leaving has the removed workers. A new one of the same name waits for the old to end.
	leaving map[string]*worker
	changed chan struct{}
}

// New returns a scheduler with no tasks.
func New(log hclog.Logger) *Scheduler {
	return &Scheduler{log: log, workers: map[string]*worker{}, leaving: map[string]*worker{}, changed: make(chan struct{})}
}

// Update replaces the tasks, and disturbs none whose revision is the same. New
// ones run until ctx ends or a later update drops them.
func (s *Scheduler) Update(ctx context.Context, tasks []Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := s.workers
	s.workers = make(map[string]*worker, len(tasks))
	for _, task := range tasks {
		w, known := dropped[task.Name]
		if known {
			w.updateTask(task)
		} else {
			w = s.start(ctx, task)
		}
		s.workers[task.Name] = w
		delete(dropped, task.Name)
	}
	for name, w := range dropped {
		w.stop()
		s.leaving[name] = w
	}
	s.announce()
}

func (s *Scheduler) start(ctx context.Context, task Task) *worker {
	ctx, stop := context.WithCancel(ctx)
	w, predecessor := newWorker(s, task, stop), s.leaving[task.Name]
	delete(s.leaving, task.Name)
	s.running.Go(func() {
		defer close(w.done)
		if predecessor != nil {
			<-predecessor.done
		}
		w.run(ctx)
	})
	return w
}

// Recheck acts as if something that every Check read had changed.
func (s *Scheduler) Recheck() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		w.wake()
	}
}

// Wait returns when every worker has ended.
func (s *Scheduler) Wait() { s.running.Wait() }

// Statuses returns each task's status, and a channel that closes on the next change.
func (s *Scheduler) Statuses() (map[string]Status, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := make(map[string]Status, len(s.workers))
	for name, w := range s.workers {
		statuses[name] = w.status
	}
	return statuses, s.changed
}

// Status returns one task's status. A change of its state or failures calls a Check that read it again.
func (s *Scheduler) Status(ctx context.Context, name string) Status {
	s.states.Note(ctx, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.workers[name]; w != nil {
		return w.status
	}
	return Status{}
}

func (s *Scheduler) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

type applyingKey struct{}

// Outputs returns what a task published when it was last ready. A change calls
// the reader again, be it a Check or an Apply.
func (s *Scheduler) Outputs(ctx context.Context, name string) map[string]string {
	s.outputs.Note(ctx, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if reader, ok := ctx.Value(applyingKey{}).(*worker); ok && reader.task.Name != name {
		reader.inputs[name] = true
	}
	if w := s.workers[name]; w != nil {
		return w.outputs
	}
	return nil
}

func (s *Scheduler) publishOutputs(w *worker, outputs map[string]string) {
	s.mu.Lock()
	name, changed := w.task.Name, !maps.Equal(w.outputs, outputs)
	if changed {
		// A repair that has something new to show for it was work, such as serving a claim, and not flapping.
		w.outputs, w.backoff.repairs = outputs, 0
		for _, reader := range s.workers {
			if reader.inputs[name] {
				reader.invalidate()
			}
		}
	}
	s.mu.Unlock()
	if changed {
		s.outputs.Changed(name)
	}
}

// publishStatus records a worker's status and wakes those who wait for it.
func (s *Scheduler) publishStatus(w *worker, status Status) (before Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.outdated {
		return status // it is about the old inputs, and the worker is about to start over
	}
	before = w.status
	if status.State == before.State {
		status.Since = before.Since
	}
	if status.equal(before) {
		return before
	}
	w.status = status
	if status.State != before.State || status.needsAction != before.needsAction {
		s.wakeDependents(w.task.Name)
	}
	if status.State != before.State || status.Failures != before.Failures {
		s.states.Changed(w.task.Name)
	}
	s.announce()
	return before
}

func (s *Scheduler) wakeDependents(name string) {
	for _, dependent := range s.workers {
		if slices.ContainsFunc(dependent.task.Waits, func(wait Wait) bool { return wait.On == name }) {
			dependent.notify()
		}
	}
}

// outstanding returns the waits that are not over, and whether one is for a task
// that will not get ready by itself. A limited wait for such a task is over.
func (s *Scheduler) outstanding(waits []Wait) (outstanding []Wait, needsAction bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wait := range waits {
		status := Status{needsAction: true}
		if w := s.workers[wait.On]; w != nil {
			status = w.status
		}
		if !status.State.Satisfies() && (wait.Limit == 0 || !status.needsAction) {
			outstanding, needsAction = append(outstanding, wait), needsAction || status.needsAction
		}
	}
	return outstanding, needsAction
}

func (s Status) equal(other Status) bool {
	return s.State == other.State && s.needsAction == other.needsAction &&
		s.Message == other.Message && s.Progress == other.Progress &&
		s.Failure == other.Failure && s.Failures == other.Failures && s.RetryAt.Equal(other.RetryAt) &&
		slices.Equal(s.BlockedBy, other.BlockedBy) && slices.Equal(s.Warnings, other.Warnings)
}
