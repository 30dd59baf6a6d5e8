// Package liveness restarts a service that runs but no longer answers, which
// neither init system notices.
package liveness

import (
	"context"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	// answerWithin is well inside the time that the host gives a Check.
	answerWithin = 10 * time.Second
	// firstTimeout doubles with each restart that did not help, so that a
	// service which is only slow to start is in the end given the time.
	firstTimeout = time.Minute
	maxDoublings = 5
)

// Monitor measures how long one service has not answered. Share a pointer to it between the Check and the
// Apply of the component that runs the service. It is safe for concurrent use.
type Monitor struct {
	// Service is the service's name in the init system.
	Service string

	mu          sync.Mutex
	silentSince time.Time
	restarts    int
}

// Check returns the status from ask, which must be ready if the service answers. After a minute without an
// answer it reports drift instead, so that the host calls Apply, and [Monitor.Ensure] restarts the service.
func (m *Monitor) Check(ctx context.Context, ask func(context.Context) sdk.Status) sdk.Status {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	status := ask(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case status.Ready:
		m.silentSince, m.restarts = time.Time{}, 0
		return status.WithRecheck(firstTimeout)
	case m.silentSince.IsZero():
		m.silentSince = time.Now()
	case m.hangs():
		return sdk.Drifted("service %s hangs: %s passed while waiting for %s", m.Service, m.timeout(), status.Message)
	}
	// Often at first, since each boot waits here.
	again := 50*time.Millisecond + min(time.Since(m.silentSince)/20, time.Second)
	return status.WithProgress("silent").WithRecheck(again)
}

func (m *Monitor) timeout() time.Duration { return firstTimeout << min(m.restarts, maxDoublings) }

func (m *Monitor) hangs() bool {
	return !m.silentSince.IsZero() && time.Since(m.silentSince) >= m.timeout()
}

// Ensure is [sdk.Services.Ensure], but first stops a service that hangs.
func (m *Monitor) Ensure(ctx context.Context, host *sdk.Host, fingerprint string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hangs() {
		host.Log.Warn("restarting a service that does not answer", "service", m.Service, "for", m.timeout())
		if err := host.Services.Stop(ctx, m.Service); err != nil {
			return err
		}
		m.silentSince = time.Time{}
		m.restarts++
	}
	return host.Services.Ensure(ctx, m.Service, fingerprint)
}
