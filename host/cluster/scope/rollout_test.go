package scope

import (
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestADefinitionIsBlamedOnlyForItsOwnFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stall = time.Minute
		var all attempts
		app := &graph.Node{Component: sdk.Component{Name: "app"}}
		old, next := kube.Stamp{Config: "old"}, kube.Stamp{Config: "next"}
		want := func(status scheduler.Status, failure, when string) {
			t.Helper()
			if got := all.of(app, next).failure(status, stall); got != failure {
				t.Errorf("%s: got %q, want %q", when, got, failure)
			}
		}
		failed := func(cause string, permanent bool) scheduler.Status {
			return scheduler.Status{
				State: scheduler.Retrying, Failure: cause, Failures: 9, FailedAt: time.Now(), Permanent: permanent,
			}
		}
		all.noteApply(app, old)
		all.noteCheck(app, old, true)
		time.Sleep(time.Hour)
		want(failed("invalid", true), "", "before its first Check")
		all.noteCheck(app, next, false)
		stalledBefore := failed("stalled", false)
		want(stalledBefore, "", "before it is applied")
		want(failed("no image", true), "no image", "with a permanent failure")

		all.noteApply(app, next)
		time.Sleep(stall - time.Second)
		want(failed("no API", false), "", "with passing errors")
		time.Sleep(time.Second)
		all.noteApply(app, next)
		want(stalledBefore, "", "with the stall of the definition before")
		want(failed("stalled", false), "stalled", "after its stall limit")

		waiting := scheduler.Status{State: scheduler.Waiting, Message: "its pod"}
		all.noteCheck(app, next, true)
		want(waiting, "", "just after it was first ready")
		time.Sleep(stall)
		want(waiting, "it does not stay ready, and waits for its pod", "in a crash loop")
		want(scheduler.Status{State: scheduler.Blocked}, "", "while what it needs is down")
		app.Provides = []string{"another.version"}
		want(waiting, "", "in a new version that leaves it as it is")
	})
}

func TestAnOutageDoesNotUseUpTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stall = time.Minute
		tried := attempt{checked: true, began: time.Now(), firstReady: time.Now()}
		time.Sleep(time.Hour)
		tried = tried.after(time.Now())
		for _, blamed := range []bool{false, true} {
			for _, status := range []scheduler.Status{
				{State: scheduler.Waiting, Message: "its pod"},
				{State: scheduler.Retrying, Failure: "no API", Failures: 1, FailedAt: time.Now()},
			} {
				if got := tried.failure(status, stall); (got != "") != blamed {
					t.Errorf("%s since the outage, %s gives %q", time.Since(tried.began), status.State, got)
				}
			}
			time.Sleep(stall)
		}
	})
}
