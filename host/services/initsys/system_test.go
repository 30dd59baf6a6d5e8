package initsys

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk"
)

// recorder stands in for an init system, to show what a System asks of one.
type recorder struct {
	manager
	calls []string
	// during runs inside a restart.
	during func() error
}

func (r *recorder) start(_ context.Context, service string) error {
	r.calls = append(r.calls, "start "+service)
	return nil
}

func (r *recorder) restart(_ context.Context, service string) error {
	r.calls = append(r.calls, "restart "+service)
	if r.during != nil {
		return r.during()
	}
	return nil
}

func TestOnlyAnotherFingerprintRestarts(t *testing.T) {
	dir, cut := t.TempDir(), errors.New("cut short")
	for i, step := range []struct {
		fingerprint string
		outcome     error
		want        string
	}{
		{"", nil, "start a"},
		{"1", nil, "restart a"},
		{"1", nil, "start a"},
		{"", nil, "start a"},
		{"1", nil, "start a"},
		{"2", cut, "restart a"},
		{"2", cut, "restart a"},
		{"1", nil, "restart a"}, // it may be running under "2"
		{"1", nil, "start a"},
	} {
		// Each step is a new run of the host.
		asked := &recorder{during: func() error { return step.outcome }}
		system := &System{manager: asked, fingerprints: dir, log: hclog.NewNullLogger()}
		err := system.Ensure(t.Context(), "a.service", step.fingerprint)
		if !errors.Is(err, step.outcome) || !slices.Equal(asked.calls, []string{step.want}) {
			t.Errorf("step %d: %v (%v), want %s", i, asked.calls, err, step.want)
		}
	}
}

func TestCallsForOneServiceRunOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := &recorder{during: func() error { <-t.Context().Done(); return nil }}
		system := &System{manager: asked}
		go func() { _ = system.Restart(t.Context(), "a") }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		other, same := system.Ensure(ctx, "b", ""), system.Ensure(ctx, "a", "")
		if other != nil || !errors.Is(same, context.DeadlineExceeded) ||
			!slices.Equal(asked.calls, []string{"restart a", "start b"}) {
			t.Errorf("calls %v, errors %v and %v", asked.calls, other, same)
		}
	})
}

func TestBadNamesReachNoInitSystem(t *testing.T) {
	system := &System{}
	for _, name := range []string{"", "../x", "a/b", "-a", ".", "a b", "a\n", "*"} {
		_, statusErr := system.Status(t.Context(), name)
		err := system.Ensure(t.Context(), name, "1")
		if !errors.Is(err, sdk.ErrPermanent) || !errors.Is(statusErr, sdk.ErrPermanent) {
			t.Errorf("%q: got %v and %v", name, err, statusErr)
		}
	}
}
