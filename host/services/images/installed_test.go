package images

import (
	"os"
	"testing"

	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func TestAnInstalledArchiveCannotTakeANameFromTheOSImage(t *testing.T) {
	r := startRig(t)
	r.ship("z.tar", imagetest.New(app, 1), imagetest.New(other, 2))
	r.ok(os.Mkdir(r.path("installed"), 0o755))
	r.ok(os.Rename(r.path("images/z.tar"), r.path("installed/z.tar")))
	r.ship("a.tar", imagetest.New(app, 3))
	r.sync()
	r.wantNames(app, other)
	r.wantFiles(2, 3)
	r.wantGone(1)
	r.after(func() { r.ok(os.Remove(r.path("installed/z.tar"))) }, "an image is left over",
		r.drifts(r.checkSync, "is no longer used"))
}
