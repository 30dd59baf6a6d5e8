package plugins

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAnIdlePluginIsPolledLessUntilItIsCalled(t *testing.T) {
	for name, c := range map[string]struct {
		idle           bool
		calledAt, want time.Duration
	}{
		"busy":   {false, time.Second, 2 * time.Second},
		"idle":   {true, time.Hour, 10 * time.Second},
		"called": {true, 3 * time.Second, 4 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			poller, began := newPoller(2*time.Second), time.Now()
			defer time.AfterFunc(c.calledAt, poller.wake).Stop()
			if !poller.await(t.Context(), c.idle) || time.Since(began) != c.want {
				t.Errorf("%s: looked at after %s, want %s", name, time.Since(began), c.want)
			}
		})
	}
}
