package images

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/containerd/api/types/runc/options"
	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/services/images/internal/imagetest"
	"keelson.dev/keelson/sdk"
)

func TestVersionFollowsContainerd(t *testing.T) {
	r := newRig(t)
	says := func(want string) func(context.Context) bool {
		return func(ctx context.Context) bool {
			version, err := r.Version(ctx)
			return strings.Contains(fmt.Sprint(version, " ", err), want)
		}
	}
	r.after(func() { r.launch() }, "it is up", says("<nil>"))
	r.after(r.kill, "it is gone", says("ask containerd at"))
	r.after(func() { r.launch("io.containerd.grpc.v1.cri") }, "it lacks CRI", says("runs without CRI: it is disabled"))
}

func TestRunningFollowsTasks(t *testing.T) {
	r := startRig(t)
	testenv.Program(t, "runc")
	testenv.Program(t, "containerd-shim-runc-v2")
	program, err := os.ReadFile(testenv.Program(t, "pause"))
	r.ok(err)
	built := imagetest.New(app)
	built.Layers = [][]byte{imagetest.Tar(imagetest.File{Name: "pause", Content: program})}
	r.ship("app.tar", built)
	r.ensure(app)
	image, err := r.client.GetImage(r.ctx, app)
	r.ok(err)
	container, err := r.client.NewContainer(r.ctx, "c1",
		containerd.WithImage(image), containerd.WithSnapshotter("native"), containerd.WithNewSnapshot("c1", image),
		containerd.WithRuntime("io.containerd.runc.v2", &options.Options{Root: r.path("runc")}),
		containerd.WithNewSpec(oci.WithProcessArgs("/pause"), oci.WithCgroup("")),
		containerd.WithContainerLabels(map[string]string{
			"io.cri-containerd.kind": "container", "io.kubernetes.container.name": "main",
			"io.kubernetes.pod.name": "web", "io.kubernetes.pod.namespace": "shop",
		}))
	r.ok(err)
	task, err := container.NewTask(r.ctx, cio.NullIO)
	r.ok(err)
	defer func() { _, _ = task.Delete(context.WithoutCancel(r.ctx), containerd.WithProcessKill) }()

	lists := func(namespace string, want ...sdk.Container) func(context.Context) bool {
		return func(ctx context.Context) bool {
			running, err := r.Running(ctx, namespace)
			r.ok(err)
			return slices.Equal(running, want)
		}
	}
	want := sdk.Container{ID: "c1", Name: "main", Pod: "web", Namespace: "shop", Image: app}
	r.after(func() { r.ok(task.Start(r.ctx)) }, "it runs", lists("shop", want))
	if !lists("", want)(r.ctx) || !lists("elsewhere")(r.ctx) {
		t.Error("the namespace does not filter as it should")
	}
	r.after(func() { r.ok(task.Kill(r.ctx, syscall.SIGKILL)) }, "it has exited", lists(""))
}

// The test writes what containerd's puller does, under the same labels and refs.
func TestPullingCountsOnlyTheImagesOwnBytes(t *testing.T) {
	r := startRig(t)
	r.reopen(func(o *Options) { o.Pull = true })
	ctx, release, err := r.acquireLease(r.ctx)
	r.ok(err)
	defer release()
	mine, theirs := digest.FromString("mine"), digest.FromString("theirs")
	r.ok(content.WriteBlob(ctx, r.client.ContentStore(), "manifest", strings.NewReader("{}"),
		ocispec.Descriptor{Digest: digest.FromString("{}"), Size: 2},
		content.WithLabels(map[string]string{
			"containerd.io/distribution.source.example.com": "app", contentReference + "l.0": mine.String(),
		})))
	for layer, moves := range map[digest.Digest]bool{mine: true, theirs: false} {
		before := r.Pulling(r.ctx, []string{app})
		writer, err := r.client.ContentStore().Writer(ctx, content.WithRef("layer-"+layer.String()))
		r.ok(err)
		_, err = writer.Write([]byte("bytes"))
		r.ok(err)
		if after := r.Pulling(r.ctx, []string{app}); (after != before) != moves {
			t.Errorf("token went from %q to %q", before, after)
		}
		r.ok(writer.Close())
	}
}
