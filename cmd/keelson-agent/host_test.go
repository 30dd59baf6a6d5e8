package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// host stands in for a node's host and its upgrade plugin, behind a real socket.
// It keeps to the contract of [upgrade.Upgrader], and the test moves it along.
type host struct {
	mu sync.Mutex
	hostState
}

type hostState struct {
	device  socket.Device
	status  upgrade.Status
	request upgrade.Request
	// attempts counts the requests that began a download.
	attempts int
	fault    error
	// blips is how many more looks at the device meet a passing failure.
	blips int
}

func (h *host) edit(change func(*hostState)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.hostState)
}

func (h *host) state() (state hostState) {
	h.edit(func(s *hostState) { state = *s })
	return state
}

func (h *host) enter(phase upgrade.Phase, progress int, reason string) {
	h.edit(func(s *hostState) {
		s.status.Phase, s.status.Progress, s.status.Reason = phase, progress, reason
		switch phase {
		case upgrade.Trial, upgrade.Committed:
			s.status.Running = s.status.Version
		case upgrade.FellBack:
			s.status.Running = oldVersion
			s.status.Failed = append(s.status.Failed, upgrade.Failure{
				Version: s.status.Version, Reason: reason, Retry: s.status.Retry,
			})
		}
		s.device.OnTrial = phase == upgrade.Trial
	})
}

func (h *host) Device(context.Context) (device socket.Device, _ error) {
	h.edit(func(s *hostState) {
		if device = s.device; s.blips > 0 {
			device = socket.Device{Failing: true, Summary: "connection refused"}
			s.blips--
		}
	})
	return device, nil
}

func (h *host) Status(context.Context) (upgrade.Status, error) {
	state := h.state()
	return state.status, state.fault
}

func (h *host) Start(ctx context.Context, request upgrade.Request) (upgrade.Status, error) {
	if h.state().pastRecall() {
		return upgrade.Status{}, errors.New("a release is on trial")
	}
	h.edit(func(s *hostState) {
		failed := slices.ContainsFunc(s.status.Failed, func(f upgrade.Failure) bool {
			return f.Version == request.Version && (request.Retry == "" || request.Retry == f.Retry)
		})
		if failed || request.Version == s.status.Running {
			return
		}
		if request.Version != s.request.Version || request.URL != s.request.URL || request.Retry != s.request.Retry {
			s.attempts++
			s.status.Phase, s.status.Reason = upgrade.Downloading, ""
		} else if s.status.Phase == upgrade.Paused {
			s.status.Phase = upgrade.Downloading
		}
		s.request, s.status.Version, s.status.Retry, s.status.By = request, request.Version, request.Retry, request.By
	})
	return h.Status(ctx)
}

func (h *host) Pause(ctx context.Context) (upgrade.Status, error) {
	if !h.state().pastRecall() {
		h.enter(upgrade.Paused, 0, "")
	}
	return h.Status(ctx)
}

func (h *host) Cancel(ctx context.Context) (upgrade.Status, error) {
	h.edit(func(s *hostState) {
		s.request, s.status = upgrade.Request{}, upgrade.Status{
			Running: s.status.Running, Phase: upgrade.Idle, Failed: s.status.Failed,
		}
	})
	return h.Status(ctx)
}

func (s hostState) pastRecall() bool {
	return s.status.Phase == upgrade.Rebooting || s.status.Phase == upgrade.Trial
}
