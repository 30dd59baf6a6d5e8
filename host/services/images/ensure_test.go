package images

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"

	"keelson.dev/keelson/host/services/images/internal/imagetest"
	"keelson.dev/keelson/sdk"
)

const app, other = "example.com/app:1", "example.com/other:1"

func (r *rig) drifts(
	check func(context.Context, []string) (sdk.Status, error), want string, refs ...string,
) func(context.Context) bool {
	return func(ctx context.Context) bool {
		status := r.settled(ctx, check, refs...)
		return status.Drifted && strings.Contains(status.Message, want)
	}
}

func (r *rig) wantPermanent(err error, want string) {
	r.t.Helper()
	if !errors.Is(err, sdk.ErrPermanent) || !strings.Contains(err.Error(), want) {
		r.t.Fatalf("got %v, want a permanent error with %q", err, want)
	}
}

func TestEveryFormatIsImportedOnceContainerdAppears(t *testing.T) {
	r := newRig(t)
	r.ship("a.tar", imagetest.New("a:1", 1, 2))
	r.ship("b.tar.gz", imagetest.New("b:1", 1, 3))
	r.ship("c.tar.zst", imagetest.New("c:1", 1, 4), imagetest.New("c:2", 1, 5))
	r.ship("d", imagetest.New("d:1", 6))
	imagetest.Write(t, r.path("images/e.tar.gz"),
		imagetest.Docker(bytes.Clone, imagetest.New("e:1", 1, 7), imagetest.New("e:2", 1, 8)))
	var layout, elsewhere imagetest.Layout
	foreign := imagetest.New("", 10)
	foreign.Architecture = imagetest.Foreign
	index := layout.Index("f:1", elsewhere.Manifest(foreign), layout.Manifest(imagetest.New("", 9)))
	imagetest.Write(t, r.path("images/f.tar"), layout.Files(index))

	refs := []string{
		"a:1", "library/b:1", "docker.io/c:1", "c:2", "d:1", "e:1", "e:2", "f:1",
		"mirror.example/f:1@" + index.Digest.String(),
	}
	r.launch()
	r.ensure(refs...)
	r.sync(refs...)
	r.wantFiles(1, 2, 3, 4, 5, 6, 7, 8, 9)
	r.ensure(refs...)
	if held, err := r.client.LeasesService().List(r.ctx); err != nil || len(held) > 0 || len(r.Imports()) > 0 {
		t.Errorf("left behind: leases %v (%v), imports %v", held, err, r.Imports())
	}
}

func TestACompressedArchiveIsReadOnceForAllItsImages(t *testing.T) {
	r := startRig(t)
	r.ship("all.tar.zst", imagetest.New("a:1", 1), imagetest.New("b:1", 2), imagetest.New("c:1", 3))
	r.ensure("b:1")
	found, err := r.folder.catalog(r.ctx)
	r.ok(err)
	r.ok(r.collect(r.ctx))
	r.ok(os.Remove(r.path("images/all.tar.zst"))) // opening it again would fail
	needs, err := r.survey(r.ctx, found, found.carriedNames(nil), complete)
	r.ok(err)
	r.ok(r.queue.await(r.ctx, r.queue.submit(0, needs.works)))
	r.wantFiles(1, 2, 3)
}

func TestAMissingImageIsNamedBeforeAnythingIsImported(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	want := "image example.com/other:1 is missing: no archive in " + r.path("images") +
		" carries it; add one, or set images.pull = true"
	r.wantPermanent(r.Ensure(r.ctx, []string{app, other}, 0), want)
	imagetest.WriteFile(t, r.path("images/empty.tar"), nil)
	r.wantPermanent(r.Ensure(r.ctx, []string{app, other}, 0),
		want+" ("+r.path("images/empty.tar")+" cannot be read: it is empty)")
	r.wantNames()

	r.reopen(func(o *Options) { o.Pull = true })
	r.ensure(app, other)
	r.wantNames(app)
}

func TestANearMissIsNamedInPlaceOfTheAdviceToPull(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New("localhost/app:1", 1))
	r.wantPermanent(r.Ensure(r.ctx, []string{"app:1"}, 0), "image docker.io/library/app:1 is missing: no archive in "+
		r.path("images")+" carries it, only localhost/app:1; correct the name, or add an archive")
}

func TestAnImageWhoseConfigNamesAnotherPlatformIsImported(t *testing.T) {
	r := startRig(t)
	var layout imagetest.Layout
	crossCompiled := imagetest.New("", 1)
	crossCompiled.Architecture = imagetest.Foreign
	entry := layout.Manifest(crossCompiled)
	entry.Platform.Architecture = runtime.GOARCH
	imagetest.Write(t, r.path("images/app.tar"), layout.Files(layout.Index(app, entry)))
	r.ensure(app)
	r.wantNames(app)
	r.wantFiles(1)
}

func TestOnlyWhatIsCarriedAndAbsentWouldBeImported(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	absent, withAMissingOne := r.WouldImport(r.ctx, []string{app}), r.WouldImport(r.ctx, []string{app, other})
	r.ensure(app)
	if present := r.WouldImport(r.ctx, []string{app}); !absent || withAMissingOne || present {
		t.Errorf("absent: %t, with a missing one: %t, present: %t", absent, withAMissingOne, present)
	}
}

func TestADamagedLayerDoesNotFailTheOtherImages(t *testing.T) {
	for _, name := range []string{"both.tar", "both.tar.gz"} {
		r := startRig(t)
		files := imagetest.OCI(imagetest.New(app, 1), imagetest.New(other, 2))
		files[0].Content[500] ^= 1
		imagetest.Write(t, r.path("images/"+name), files)
		r.ensure(other)
		r.wantPermanent(r.Ensure(r.ctx, []string{app}, 0), name+" is damaged: blob sha256:")
		r.wantNames(other)
		r.ship(name, imagetest.New(app, 1), imagetest.New(other, 2))
		r.ensure(app)
	}
}

func TestDriftWakesTheCheckAndIsRepaired(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	r.ensure(app)
	image := imagetest.New(app, 1)
	for _, test := range []struct {
		want   string
		change func() error
	}{
		{"is not in containerd", func() error { return r.client.ImageService().Delete(r.ctx, app) }},
		{"is not pinned", func() error {
			record, _ := r.client.ImageService().Get(r.ctx, app)
			unpinned := images.Image{Name: app, Target: record.Target}
			_, err := r.client.ImageService().Update(r.ctx, unpinned, "labels."+pinnedLabel)
			return err
		}},
		{"lacks its blob", func() error {
			return r.client.ContentStore().Delete(r.ctx, digest.FromBytes(image.Config()))
		}},
		{"is not unpacked", func() error { return r.snapshots.Remove(r.ctx, digest.FromBytes(image.Layers[0]).String()) }},
		{"differs from the one in", func() error { r.ship("app.tar", imagetest.New(app, 2)); return nil }},
	} {
		r.after(func() { r.ok(test.change()) }, "the image "+test.want, r.drifts(r.Check, test.want, app))
		r.ensure(app)
	}
	r.wantFiles(2)
}

// The three tests below lay out by hand what a power cut leaves on disk.

func TestALayerThatWasNeverSyncedIsUnpackedAgain(t *testing.T) {
	r := startRig(t)
	r.load(imagetest.New(app, 1, 2))
	for _, path := range append(r.copies(1), r.copies(2)...) {
		r.ok(os.Truncate(path, 0))
	}
	r.ship("app.tar", imagetest.New(app, 1, 2))
	r.ensure(app)
	r.wantFiles(1, 2)
}

func TestAnUnfinishedBlobIsNotResumed(t *testing.T) {
	r := startRig(t)
	image := imagetest.New(app, 1)
	r.ship("app.tar", image)
	leased, _, err := r.acquireLease(r.ctx)
	r.ok(err)
	layer := imagetest.Gzip(image.Layers[0])
	writer, err := r.client.ContentStore().Writer(leased, content.WithRef("keelson-"+digest.FromBytes(layer).String()))
	r.ok(err)
	_, err = writer.Write(make([]byte, len(layer)))
	r.ok(err)
	r.kill()
	r.start()
	r.reopen()
	r.sync(app)
	r.wantFiles(1)
}

func TestACorruptBlobIsReplaced(t *testing.T) {
	image := imagetest.New(app, 1)
	for _, blob := range [][]byte{imagetest.Gzip(image.Layers[0]), image.Config()} {
		r := startRig(t)
		r.load(image)
		r.ok(os.Truncate(r.path("root/io.containerd.content.v1.content/blobs/sha256/"+digest.FromBytes(blob).Encoded()), 0))
		r.ship("app.tar.gz", image) // so that containerd unpacks it, from its own copy
		r.ensure(app)
		r.wantFiles(1)
	}
}

func TestASnapshotFolderWithoutItsRecordCostsNoAttempt(t *testing.T) {
	r := startRig(t)
	r.ok(os.MkdirAll(r.path("root/io.containerd.snapshotter.v1.native/snapshots/1/left"), 0o755))
	r.ship("app.tar", imagetest.New(app, 0, 1))
	r.ensure(app)
	r.wantFiles(0, 1)
}

func TestContainerdKilledAtAnyPointOfAnImport(t *testing.T) {
	r := startRig(t)
	for moves := range uint8(8) {
		r.ship("app.tar", imagetest.New(app, 2*moves, 2*moves+1))
		found, err := r.folder.catalog(r.ctx)
		r.ok(err)
		image, _ := found.find(app)
		job := r.queue.submit(0, []work{r.importWork(image, extent(moves%2))})[0]
		for job.meter.moves.Load() < int64(moves) && len(r.Imports()) > 0 {
			time.Sleep(shortPoll / 50)
		}
		r.kill()
		<-job.done
		r.start()
		r.ensure(app)
		r.sync()
		r.wantFiles(2*moves, 2*moves+1)
	}
}
