package reload

import (
	"testing"
	"time"

	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
)

func TestWhichFailuresCountAgainstANewConfig(t *testing.T) {
	began := time.Now()
	for name, c := range map[string]struct {
		status         scheduler.Status
		relapses       int
		peers, earlier bool
		counts         bool
	}{
		"a race":                   {status: scheduler.Status{Failures: 2}},
		"a crash loop":             {status: scheduler.Status{Failures: running.ManyFailures}, peers: true, counts: true},
		"under the config before":  {status: scheduler.Status{Failures: running.ManyFailures}, earlier: true},
		"a stall":                  {status: scheduler.Status{Failures: 1, Stalled: true}, counts: true},
		"a stall, with peers":      {status: scheduler.Status{Failures: 1, Stalled: true}, peers: true},
		"a crash after each start": {relapses: running.ManyFailures, counts: true},
	} {
		c.status.Failure, c.status.FailedAt = "it failed", began.Add(time.Second)
		if c.earlier {
			c.status.FailedAt = began.Add(-time.Second)
		}
		n := probation{began: began, relapses: c.relapses}
		if got := n.failure(c.status, !c.peers); (got != "") != c.counts {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
