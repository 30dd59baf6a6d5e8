package report

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

// staleAfter is three of the host's longest pauses between Checks. A host that hangs must not be reported as ready.
const staleAfter = 15 * time.Minute

// sender sends what the Checks have seen, at its pace. It is safe for concurrent use.
type sender struct {
	courier *courier
	log     hclog.Logger
	stop    func()
	woken   chan struct{}
	ended   chan struct{}
	// asked takes a channel for the outcome of an attempt that is wanted now.
	asked chan chan outcome

	mu   sync.Mutex
	pace pace
	// latest was seen at seen. attempted is the one before that was sent, or tried.
	latest, attempted fleetreport.Report
	seen              time.Time
	// firstChange and lastChange are the ends of a burst since the last attempt.
	firstChange, lastChange time.Time
	problem                 error
}

func newSender(c *courier, every time.Duration, log hclog.Logger) *sender {
	return &sender{
		courier: c, log: log, pace: newPace(every),
		woken: make(chan struct{}, 1), ended: make(chan struct{}), asked: make(chan chan outcome),
	}
}

func (s *sender) start() {
	ctx, cancel := context.WithCancel(context.Background())
	go s.run(ctx)
	s.stop = func() {
		cancel()
		<-s.ended
	}
}

// observe takes what a Check has seen. It returns the time of the next attempt, and what was wrong with the last.
func (s *sender) observe(report fleetreport.Report) (next time.Time, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = s.courier.now()
	if compare(s.latest, report) != unchanged {
		if s.lastChange = s.seen; s.firstChange.IsZero() {
			s.firstChange = s.seen
		}
	}
	s.latest = report
	select {
	case s.woken <- struct{}{}:
	default:
	}
	return s.dueLocked(), s.problem
}

// due returns false if there is nothing fresh to send.
func (s *sender) due() (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dueLocked(), !s.seen.IsZero() && s.courier.now().Sub(s.seen) < staleAfter
}

func (s *sender) dueLocked() time.Time {
	settled := earlier(s.lastChange.Add(settle), s.firstChange.Add(maxSettle))
	return s.pace.due(compare(s.attempted, s.latest), settled)
}

func (s *sender) run(ctx context.Context) {
	defer close(s.ended)
	for ctx.Err() == nil {
		var alarm <-chan time.Time
		next, fresh := s.due()
		if wait := time.Until(next); fresh && wait <= 0 {
			s.attempt(ctx)
			continue
		} else if fresh {
			alarm = time.After(wait)
		}
		select {
		case <-ctx.Done():
		case <-s.woken:
		case <-alarm:
		case answer := <-s.asked:
			time.Sleep(time.Until(s.pace.last.Add(settle))) // two reports of one second could not be told apart
			answer <- s.attempt(ctx)
		}
	}
}

func (s *sender) attempt(ctx context.Context) outcome {
	s.mu.Lock()
	report, began := s.latest, s.courier.now()
	s.attempted, s.firstChange = report, time.Time{}
	s.mu.Unlock()

	o := s.courier.deliver(ctx, report)
	problem := o.trouble
	if o.err != nil {
		problem = errors.Join(fmt.Errorf("reports do not arrive: %w", o.err), o.trouble)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	// The log is on flash, so it has only the two ends of an outage.
	if problem != nil && s.problem == nil && ctx.Err() == nil {
		s.log.Warn("something was not sent", "cause", problem)
	} else if problem == nil && s.problem != nil {
		s.log.Info("reports arrive again")
	}
	if o.dropped > 0 {
		s.log.Info("dropped old reports that the server does not take", "count", o.dropped)
	}
	s.problem = problem
	s.pace.note(began, o.err)
	return o
}

// sendNow makes an attempt whatever the pace says, and returns what was sent.
func (s *sender) sendNow(ctx context.Context) (fleetreport.Stamped, error) {
	if _, fresh := s.due(); !fresh {
		return fleetreport.Stamped{}, errors.New(`there is nothing to send yet: see the warnings in "keelson status"`)
	}
	answer := make(chan outcome, 1)
	for asked := s.asked; ; asked = nil {
		select {
		case asked <- answer:
		case o := <-answer:
			return o.sent, errors.Join(o.err, o.trouble)
		case <-s.ended:
			return fleetreport.Stamped{}, errors.New("the config has changed meanwhile: try again")
		case <-ctx.Done():
			return fleetreport.Stamped{}, ctx.Err()
		}
	}
}
