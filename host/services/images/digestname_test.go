package images

import (
	"os"
	"slices"
	"testing"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/opencontainers/runtime-spec/specs-go"

	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func (r *rig) byDigest(repository string) string {
	r.t.Helper()
	record, err := r.client.ImageService().Get(r.ctx, repository+":1")
	r.ok(err)
	return repository + "@" + record.Target.Digest.String()
}

func (r *rig) wantDigestNames(want ...string) {
	r.t.Helper()
	records, err := r.client.ImageService().List(r.ctx, `name~="@"`)
	r.ok(err)
	var names []string
	for _, record := range records {
		names = append(names, record.Name)
	}
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("containerd has %v, want %v", names, want)
	}
}

func TestImportsHaveADigestNameUntilTheyArePruned(t *testing.T) {
	r := startRig(t)
	r.ship("all.tar", imagetest.New(app, 1), imagetest.New("localhost:5000/disk:1", 2))
	r.sync()
	kept := r.byDigest("example.com/app")
	r.wantDigestNames(kept, r.byDigest("localhost:5000/disk"))

	r.ok(os.Remove(r.path("images/all.tar")))
	r.keep = retention{kept: []string{app}}
	r.sync()
	r.wantDigestNames(kept)
	r.wantGone(2)
	r.keep = retention{}
	r.sync()
	r.wantDigestNames()
	r.wantGone(1)
}

func TestAnEarlierImportGainsItsDigestName(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	r.ensure(app)
	name := r.byDigest("example.com/app")
	lose := func() { r.ok(r.client.ImageService().Delete(r.ctx, name)) }
	r.after(lose, "the name is missing", r.drifts(r.Check, "lacks its digest name "+name, app))
	r.sync()
	r.wantDigestNames(name)

	lose()
	r.ok(os.Remove(r.path("images/app.tar")))
	r.ensure(app)
	r.wantDigestNames(name)
}

func TestARetaggedImageKeepsItsDigestNameWhileAContainerUsesIt(t *testing.T) {
	r := startRig(t)
	r.ship("app.tar", imagetest.New(app, 1))
	r.sync()
	old := r.byDigest("example.com/app")
	image, err := r.client.GetImage(r.ctx, app)
	r.ok(err)
	container, err := r.client.NewContainer(r.ctx, "c", containerd.WithImage(image), containerd.WithSpec(&specs.Spec{}),
		containerd.WithSnapshotter("native"), containerd.WithNewSnapshot("c", image))
	r.ok(err)

	r.ship("app.tar", imagetest.New(app, 2))
	r.sync()
	r.wantDigestNames(old, r.byDigest("example.com/app"))
	r.ok(container.Delete(r.ctx))
	r.sync()
	r.wantDigestNames(r.byDigest("example.com/app"))
}
