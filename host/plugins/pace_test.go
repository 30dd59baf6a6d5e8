package plugins

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestARestingPluginIsLookedAtLessUntilItIsCalled(t *testing.T) {
	for name, c := range map[string]struct {
		resting        bool
		calledAt, want time.Duration
	}{
		"busy":    {false, time.Second, 2 * time.Second},
		"resting": {true, time.Hour, 10 * time.Second},
		"called":  {true, 3 * time.Second, 4 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			pace, began := newPace(2*time.Second), time.Now()
			defer time.AfterFunc(c.calledAt, pace.rouse).Stop()
			if !pace.await(t.Context(), c.resting) || time.Since(began) != c.want {
				t.Errorf("%s: looked at after %s, want %s", name, time.Since(began), c.want)
			}
		})
	}
}
