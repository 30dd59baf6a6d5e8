package images

import (
	"os"
	"strings"
	"testing"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/opencontainers/runtime-spec/specs-go"

	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func (r *rig) wantGone(seed uint8) {
	r.t.Helper()
	if left := r.copies(seed); len(left) > 0 {
		r.t.Errorf("layer %d is still there: %v", seed, left)
	}
}

func TestSyncPrunesOnlyWhatIsOursAndUnnamed(t *testing.T) {
	const foreign = "example.com/theirs:1"
	r := startRig(t)
	r.load(imagetest.New(foreign, 3))
	r.ship("all.tar", imagetest.New(app, 1), imagetest.New(other, 2))
	r.sync()
	r.after(func() { r.ok(os.Remove(r.path("images/all.tar"))) }, "an image is left over",
		r.drifts(r.checkSync, "is no longer used", app))
	r.sync(app)
	r.wantNames(app, foreign)
	r.wantGone(2)
	r.ensure(app)
	r.wantFiles(1, 3)
}

func TestTheOtherSlotsImagesStay(t *testing.T) {
	r := startRig(t)
	r.ship("all.tar", imagetest.New(app, 1), imagetest.New(other, 2))
	r.sync()
	r.ok(os.Remove(r.path("images/all.tar")))
	r.keep = retention{all: true}
	r.sync()
	r.wantNames(app, other)
	r.keep = retention{kept: []string{app}}
	r.sync()
	r.wantNames(app)
	r.wantFiles(1)
	if record, err := r.client.ImageService().Get(r.ctx, app); err != nil || record.Labels[pinnedLabel] != pinned {
		t.Errorf("it is not pinned: %v, %v", record.Labels, err)
	}
}

func TestNothingIsPrunedWhileTheFolderIsUnreadable(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	r.sync()
	imagetest.WriteFile(t, r.path("images/app.tar"), nil)
	r.ship("other.tar", imagetest.New(other, 2))
	r.sync()
	warnings := r.settled(r.ctx, r.checkSync).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], "app.tar cannot be read") {
		t.Errorf("warnings: %v", warnings)
	}
	r.ok(os.RemoveAll(r.path("images")))
	r.sync()
	r.wantNames(app, other)
}

func TestARetaggedImageStaysWhileAContainerUsesIt(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	r.sync()
	image, err := r.client.GetImage(r.ctx, app)
	r.ok(err)
	container, err := r.client.NewContainer(r.ctx, "c", containerd.WithImage(image), containerd.WithSpec(&specs.Spec{}),
		containerd.WithSnapshotter("native"), containerd.WithNewSnapshot("c", image))
	r.ok(err)

	r.ship("app.tar", imagetest.New(app, 2))
	r.sync()
	r.wantFiles(1, 2)
	_, err = r.client.ContentStore().Info(r.ctx, image.Target().Digest)
	r.ok(err)

	r.after(func() { r.ok(container.Delete(r.ctx)) }, "the old image is left over",
		r.drifts(r.checkSync, "is no longer used"))
	r.sync()
	r.wantGone(1)
}

func TestAnImageLoadedByHandIsPinnedOnlyWhileNamed(t *testing.T) {
	r := startRig(t)
	r.load(imagetest.New(app, 1))
	isPinned := func() bool {
		record, err := r.client.ImageService().Get(r.ctx, app)
		r.ok(err)
		return record.Labels[pinnedLabel] == pinned
	}
	r.ensure(app)
	if r.sync(app); !isPinned() {
		t.Error("not pinned while named")
	}
	if r.sync(); isPinned() {
		t.Error("still pinned")
	}
	r.wantFiles(1)
}
