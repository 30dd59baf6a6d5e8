package images

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func TestAnImageRunsBeforeItsLayersAreCopied(t *testing.T) {
	r := startRig(t)
	image := imagetest.New(app, 1)
	blob := digest.FromBytes(imagetest.Gzip(image.Layers[0]))
	r.ship("app.tar", image)
	r.ensure(app)
	r.wantFiles(1)
	// CRI looks at each image's content as it starts, and hides from the kubelet those that it finds wanting.
	r.kill()
	r.start()
	seen, err := cri.NewImageServiceClient(r.conn).ImageStatus(r.ctx,
		&cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: app}})
	if !seen.GetImage().GetPinned() {
		t.Fatalf("after a restart CRI has %v (%v), want the pinned image", seen, err)
	}
	if _, err := r.client.ContentStore().Info(r.ctx, blob); !errdefs.IsNotFound(err) {
		t.Fatalf("looking for the layer's blob after Ensure: %v, want it not found", err)
	}
	if !r.drifts(r.checkSync, "lacks its blob", app)(r.ctx) {
		t.Fatal("Sync has nothing to do")
	}
	r.sync(app)
	r.ok(r.collect(r.ctx))
	_, err = r.client.ContentStore().Info(r.ctx, blob)
	r.ok(err)
}

func TestBlobsAreCopiedAfterEveryImageCanRun(t *testing.T) {
	r := startRig(t)
	r.ship("all.tar", imagetest.New(app, 1, 2), imagetest.New(other, 3)) // the larger would go first
	r.ensure(app)
	found, err := r.folder.catalog(r.ctx)
	r.ok(err)
	needs, err := r.survey(r.ctx, found, found.carriedNames(nil), complete)
	r.ok(err)
	paused := testQueue(t, 0)
	paused.submit(background, needs.works)
	if order := paused.imports(); len(order) != 3 || order[0].Image != other {
		t.Errorf("the order is %v, want %s first", order, other)
	}
}

func TestLayersAreExtractedAsContainerdUnpacksThem(t *testing.T) {
	t.Setenv("TMPDIR", "/dev/shm") // whiteouts cannot be made on an overlay, which /tmp may be
	image := imagetest.Image{Name: app, Architecture: imagetest.New("").Architecture, Layers: [][]byte{
		layerOf(t,
			tar.Header{Name: "private/", Typeflag: tar.TypeDir, Mode: 0o710, Uid: 7, Gid: 8},
			tar.Header{Name: "private/gone", Mode: 0o644},
			tar.Header{Name: "emptied/old", Mode: 0o644},
			tar.Header{Name: "su", Mode: 0o4755},
			tar.Header{Name: "su-too", Typeflag: tar.TypeLink, Linkname: "su", Mode: 0o4755},
			tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: "/etc"},
		),
		layerOf(t,
			tar.Header{Name: "private/.wh.gone"},
			tar.Header{Name: "private/new", Mode: 0o600, Uid: 7},
			tar.Header{Name: "emptied/.wh..wh..opq"},
		),
	}}
	unpacked := func(archive string) []string {
		r := startRig(t)
		r.reopen(func(o *Options) { o.Snapshotter = "overlayfs" })
		r.ship(archive, image)
		r.ensure(app)
		return listSnapshots(t, r.path("root/io.containerd.snapshotter.v1.overlayfs/snapshots"))
	}
	ours, containerds := unpacked("app.tar"), unpacked("app.tar.gz")
	if diff := cmp.Diff(containerds, ours); diff != "" {
		t.Errorf("-containerd +ours:\n%s", diff)
	}
	for _, want := range []string{"2/fs/private 40710 7:8", "2/fs/private/gone 20000", `opaque "y"`} {
		if all := strings.Join(ours, "\n"); !strings.Contains(all, want) {
			t.Errorf("no %q in:\n%s", want, all)
		}
	}
}

func layerOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, header := range headers {
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return layer.Bytes()
}

func listSnapshots(t *testing.T, dir string) (lines []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil {
			err = unix.Lstat(name, &stat)
		}
		opaque := make([]byte, 8)
		size, _ := unix.Lgetxattr(name, "trusted.overlay.opaque", opaque) // most have none
		lines = append(lines, fmt.Sprintf("%s %o %d:%d links %d opaque %q",
			strings.TrimPrefix(name, dir), stat.Mode, stat.Uid, stat.Gid, stat.Nlink, opaque[:max(size, 0)]))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}
