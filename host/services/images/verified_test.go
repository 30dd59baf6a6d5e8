package images

import (
	"context"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func TestAnImageInOrderIsNotLookedUpAgainUntilItChanges(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	r.ensure(app)
	set := reads.NewSet(func() {})
	defer set.Close()
	watched := reads.With(r.ctx, set)

	// The import's own events may still be on their way, and each takes another look.
	for answered := false; !answered; {
		r.settled(watched, r.Check, app)
		r.ok(r.daemon.Process.Signal(syscall.SIGSTOP))
		brief, cancel := context.WithTimeout(watched, time.Second)
		status, err := r.Check(brief, []string{app})
		cancel()
		r.ok(r.daemon.Process.Signal(syscall.SIGCONT))
		answered = err == nil && status.Ready
	}

	remove := func() { r.ok(r.client.ImageService().Delete(r.ctx, app)) }
	r.after(remove, "the image is gone", r.drifts(r.Check, "is not in containerd", app))
}
