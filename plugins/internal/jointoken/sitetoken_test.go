package jointoken

import (
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// tokenRig is a control plane whose clock the test sets.
type tokenRig struct {
	*memhost.Device
	t     *testing.T
	token bootstrap.Token
}

const testJoiners = Group("system:bootstrappers:test")

func newTokenRig(t *testing.T) tokenRig {
	r := tokenRig{memhost.New(t.TempDir()), t, bootstrap.NewToken()}
	r.found("first")
	return r
}

func (r tokenRig) found(uid string) {
	r.Kube.Drop(tokenRef(r.token.ID()))
	r.Kube.Put(kubeobject.New("v1", "Namespace", "",
		kubeobject.SystemNamespace, sdk.Object{"metadata": sdk.Object{"uid": uid}}))
}

func day(n int) time.Time { return time.Date(2040, 1, 1+n, 0, 0, 0, 0, time.UTC) }

func (r tokenRig) settle(own bootstrap.Token, now time.Time) {
	r.t.Helper()
	for range 12 {
		step, err := testJoiners.planSiteTokens(r.t.Context(), r.Host(), own, now)
		if must(r.t, err); step.Do == nil {
			return
		}
		must(r.t, step.Do())
	}
	r.t.Fatal("the steps do not end")
}

func (r tokenRig) secret() sdk.Object { return r.Kube.Object(tokenRef(r.token.ID())) }

func (r tokenRig) wantAccepted(now time.Time, want bool) {
	r.t.Helper()
	if accepted(r.secret(), now) != want {
		r.t.Fatalf("on %s the token should be accepted: %t", now.Format(time.DateOnly), want)
	}
}

func (r tokenRig) putEndless() { r.Kube.Put(testJoiners.tokenSecret(r.token, siteTokenPurpose, "")) }

func TestTheSitesTokenLivesOnceFromTheFirstPowerOn(t *testing.T) {
	r := newTokenRig(t)
	r.settle(r.token, day(0))
	r.settle(r.token, day(20))
	r.wantAccepted(day(29), true)
	r.wantAccepted(day(31), false)

	// Kubernetes deletes it, and a control plane that remembers nothing comes along.
	must(t, r.Kube.Delete(t.Context(), r.secret().Ref(), sdk.DeleteOptions{}))
	must(t, r.State.Delete(t.Context(), tokenEndKey+".first."+r.token.ID()))
	r.settle(r.token, day(31))
	r.wantAccepted(day(32), false)
	if listed, err := testJoiners.Tokens(t.Context(), r.Host()); err != nil || len(listed) > 0 {
		t.Errorf("got %v, %v", listed, err)
	}

	r.Kube.Drop(r.secret().Ref()) // with its finalizer
	r.settle(r.token, day(33))
	r.wantAccepted(day(33), false)

	r.found("after-a-reset")
	r.settle(r.token, day(40))
	r.wantAccepted(day(69), true)
}

func TestAnEndlessTokenGetsItsEndAfterTheTrial(t *testing.T) {
	r := newTokenRig(t)
	r.putEndless()
	r.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	r.settle("", day(0))
	r.wantAccepted(day(999), true)
	r.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	r.settle("", day(1))
	r.wantAccepted(day(30), true)
	r.wantAccepted(day(32), false)
	must(t, r.Kube.Delete(t.Context(), r.secret().Ref(), sdk.DeleteOptions{}))
	if r.secret() == nil {
		t.Fatal("its Secret has gone, so a node of the last release would make it again")
	}
}

func TestARestoreDoesNotBringBackARevokedToken(t *testing.T) {
	r := newTokenRig(t)
	r.settle(r.token, day(0))
	snapshot := r.secret()
	must(t, testJoiners.Revoke(t.Context(), r.Host(), r.token.ID()))
	r.settle(r.token, day(1))
	r.wantAccepted(day(1), false)
	r.Kube.Put(snapshot)
	r.settle(r.token, day(2))
	r.wantAccepted(day(2), false)
}

// newGuessingRig has made its token on day 0, by a clock that is only a lower bound.
func newGuessingRig(t *testing.T) tokenRig {
	r := newTokenRig(t)
	r.Facts.SetOutput(nodeclock.Component, nodeclock.OutputGuessed, "true")
	step, err := testJoiners.planSiteTokens(t.Context(), r.Host(), r.token, day(0))
	must(t, err)
	must(t, step.Do())
	secret := r.secret()
	secret.Set(formatTime(day(0)), "metadata", "creationTimestamp")
	r.Kube.Put(secret)
	r.settle(r.token, day(0).Add(time.Hour))
	return r
}

func TestTheSitesTokenOutlivesAStepToTheTrueTime(t *testing.T) {
	// The first is no step: a day has passed.
	for _, next := range []int{1, 400, -400} {
		r := newGuessingRig(t)
		r.wantAccepted(day(next), true) // before Keelson has looked
		r.settle(r.token, day(next))
		r.settle(r.token, day(next+20))
		r.wantAccepted(day(next+29), true)
		r.wantAccepted(day(next+31), false)
	}
}

func TestANodeThatKnowsTheTimeGivesTheTokenItsEnd(t *testing.T) {
	r := newGuessingRig(t)
	r.Facts.SetOutput(nodeclock.Component, nodeclock.OutputGuessed, "false")
	r.settle("", day(0))
	r.wantAccepted(day(31), false)
}

func TestATokenThatAwaitsItsEndStaysRevoked(t *testing.T) {
	r := newGuessingRig(t)
	snapshot := r.secret()
	must(t, testJoiners.Revoke(t.Context(), r.Host(), r.token.ID()))
	r.settle(r.token, day(0))
	r.Kube.Put(snapshot)
	r.settle(r.token, day(0))
	r.wantAccepted(day(0), false)
	r.Kube.Drop(snapshot.Ref())
	r.settle(r.token, day(0))
	r.wantAccepted(day(0), false)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
