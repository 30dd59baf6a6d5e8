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
	// firstPatience doubles with each restart that did not help, so that a
	// service which is only slow to start is in the end given the time.
	firstPatience = time.Minute
	maxDoublings  = 5
)

// Monitor times one service's silence. Use a pointer to it from both the Check
// and the Apply of the component that keeps the service.
type Monitor struct {
	Service string

	mu          sync.Mutex
	silentSince time.Time
	restarts    int
}

// Check returns what ask says, which is ready if the service answers. A wait that lasts becomes drift.
func (m *Monitor) Check(ctx context.Context, ask func(context.Context) sdk.Status) sdk.Status {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	status := ask(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case status.Ready:
		m.silentSince, m.restarts = time.Time{}, 0
		return status.WithRecheck(firstPatience)
	case m.silentSince.IsZero():
		m.silentSince = time.Now()
	case m.hangs():
		return sdk.Drifted("service %s hangs: %s passed while waiting for %s", m.Service, m.patience(), status.Message)
	}
	// Often at first, since each boot waits here.
	again := 50*time.Millisecond + min(time.Since(m.silentSince)/20, time.Second)
	return status.WithProgress("silent").WithRecheck(again)
}

func (m *Monitor) patience() time.Duration { return firstPatience << min(m.restarts, maxDoublings) }

func (m *Monitor) hangs() bool {
	return !m.silentSince.IsZero() && time.Since(m.silentSince) >= m.patience()
}

// Ensure is [sdk.Services.Ensure], but first stops a service that hangs.
func (m *Monitor) Ensure(ctx context.Context, host *sdk.Host, fingerprint string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hangs() {
		host.Log.Warn("restarting a service that does not answer", "service", m.Service, "for", m.patience())
		if err := host.Services.Stop(ctx, m.Service); err != nil {
			return err
		}
		m.silentSince = time.Time{}
		m.restarts++
	}
	return host.Services.Ensure(ctx, m.Service, fingerprint)
}
