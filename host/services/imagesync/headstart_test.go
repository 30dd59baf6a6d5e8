package imagesync

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheHeadStartEndsWithDNSOrAtItsLimitAndIsNotGivenAgain(t *testing.T) {
	for dnsAfter, want := range map[time.Duration]time.Duration{
		1500 * time.Millisecond: 1500 * time.Millisecond,
		time.Hour:               headStartLimit,
	} {
		synctest.Test(t, func(t *testing.T) {
			var start headStart
			began, changed := time.Now(), make(chan struct{})
			defer time.AfterFunc(dnsAfter, func() { close(changed) }).Stop()
			for attempt := range 2 {
				start.await(t.Context(), func() (bool, <-chan struct{}) { return time.Since(began) >= dnsAfter, changed })
				if waited := time.Since(began); waited != want {
					t.Errorf("with DNS after %s, attempt %d went on after %s, want %s", dnsAfter, attempt, waited, want)
				}
			}
		})
	}
}
