package images

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	containerd "github.com/containerd/containerd/v2/client"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/images/internal/imagetest"
	"keelson.dev/keelson/sdk"
)

// rig is a containerd of the test's own, and a store on it.
type rig struct {
	*Store
	t       *testing.T
	ctx     context.Context
	dir     string
	program string
	daemon  *exec.Cmd
	keep    retention
}

type retention struct {
	all  bool
	kept []string
}

func (k retention) MayPrune(context.Context) bool { return !k.all }
func (k retention) Keep(context.Context) []string { return k.kept }

func (r *rig) checkSync(ctx context.Context, named []string) (sdk.Status, error) {
	return r.CheckSync(ctx, named, r.keep)
}

type table = map[string]any

// newRig leaves containerd to be started.
func newRig(t *testing.T) *rig {
	t.Helper()
	testenv.Root(t)
	r := &rig{t: t, program: testenv.Program(t, "containerd")}
	var err error
	r.dir, err = os.MkdirTemp("", "images") // t.TempDir is too long for a socket
	r.ok(err)
	ctx, cancel := context.WithTimeout(inNamespace(context.Background()), 2*time.Minute)
	r.ctx = ctx
	r.ok(os.Mkdir(r.path("images"), 0o755))
	// The native snapshotter works on any filesystem, overlayfs included.
	r.Store = New(Options{
		Dir: r.path("images"), Socket: r.path("run/c.sock"), Snapshotter: "native", StateDir: r.path("keelson"),
		InstalledDir: r.path("installed"),
	})
	t.Cleanup(func() {
		cancel()
		r.Close()
		r.kill()
		if log, _ := os.ReadFile(r.path("log")); t.Failed() {
			t.Logf("containerd:\n%s", log)
		}
		r.ok(os.RemoveAll(r.dir))
	})
	return r
}

func startRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.start()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) launch(disabled ...string) {
	r.t.Helper()
	config, err := toml.Marshal(table{
		"version": 3, "root": r.path("root"), "state": r.path("state"), "imports": []string{r.path("none/*.toml")},
		"grpc":             table{"address": r.options.Socket},
		"disabled_plugins": append(disabled, "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"),
		"plugins": table{
			"io.containerd.grpc.v1.cri":   table{"stream_server_address": "127.0.0.1", "stream_server_port": "0"},
			"io.containerd.cri.v1.images": table{"snapshotter": "native", "registry": table{"config_path": r.path("hosts")}},
			"io.containerd.cri.v1.runtime": table{
				"cdi_spec_dirs": []string{r.path("cdi")},
				"cni":           table{"conf_dir": r.path("cni"), "bin_dirs": []string{r.path("cni-bin")}},
			},
		},
	})
	r.ok(err)
	r.ok(os.WriteFile(r.path("config.toml"), config, 0o600))
	log, err := os.OpenFile(r.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	r.ok(err)
	// Shims put their sockets in /run, whatever the config says.
	r.daemon = exec.Command("sh", "-c", `mount -t tmpfs tmpfs /run && exec "$@"`, "sh",
		r.program, "--config", r.path("config.toml"), "--log-level", "warn")
	r.daemon.Env = []string{"PATH=" + filepath.Dir(r.program) + ":/usr/sbin:/usr/bin:/sbin:/bin"}
	r.daemon.Stderr = log
	// Its mounts stay out of the machine's table, and go when it does.
	r.daemon.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	r.ok(r.daemon.Start())
	r.ok(log.Close())
}

func (r *rig) start() {
	r.t.Helper()
	r.launch()
	r.until("CRI is up", func(ctx context.Context) bool {
		_, err := r.Version(ctx)
		return err == nil
	})
}

func (r *rig) kill() {
	if r.daemon != nil {
		_ = r.daemon.Process.Kill()
		_ = r.daemon.Wait()
		r.daemon = nil
	}
}

// reopen is a restart of the host.
func (r *rig) reopen(change ...func(*Options)) {
	options := r.options
	for _, apply := range change {
		apply(&options)
	}
	r.Close()
	r.Store = New(options)
	r.ok(r.awaitConnection(r.ctx))
}

// after makes a change between the first look and the second. Like the host, it
// looks again only when woken, so a change that wakes no one fails the test.
func (r *rig) after(change func(), what string, done func(ctx context.Context) bool) {
	r.t.Helper()
	woken := make(chan struct{}, 1)
	set := reads.NewSet(func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	defer set.Close()
	for !done(reads.With(r.ctx, set)) {
		if change != nil {
			change()
			change = nil
		}
		select {
		case <-woken:
		case <-r.ctx.Done():
			r.t.Fatalf("never woken to see that %s", what)
		}
	}
	if change != nil {
		r.t.Fatalf("even before the change, %s", what)
	}
}

func (r *rig) until(what string, done func(ctx context.Context) bool) {
	r.t.Helper()
	r.after(nil, what, done)
}

func (r *rig) ship(name string, images ...imagetest.Image) {
	imagetest.Write(r.t, r.path("images/"+name), imagetest.OCI(images...))
}

// settled retries a Check that only waits for the archives to be read.
func (r *rig) settled(
	ctx context.Context, check func(context.Context, []string) (sdk.Status, error), refs ...string,
) sdk.Status {
	r.t.Helper()
	for {
		status, err := check(ctx, refs)
		r.ok(err)
		if status.RecheckIn == 0 {
			return status
		}
	}
}

func (r *rig) ensure(refs ...string) {
	r.t.Helper()
	r.ok(r.Ensure(r.ctx, refs, 0))
	if status := r.settled(r.ctx, r.Check, refs...); !status.Ready {
		r.t.Fatalf("after Ensure: %s", status.Message)
	}
}

func (r *rig) sync(named ...string) {
	r.t.Helper()
	r.ok(r.Sync(r.ctx, named, r.keep))
	if status := r.settled(r.ctx, r.checkSync, named...); !status.Ready {
		r.t.Fatalf("after Sync: %s", status.Message)
	}
}

// load imports and unpacks as "ctr images import" does.
func (r *rig) load(image imagetest.Image) containerd.Image {
	r.t.Helper()
	loaded, err := r.client.Import(r.ctx, bytes.NewReader(imagetest.Tar(imagetest.OCI(image)...)),
		containerd.WithImageRefTranslator(func(name string) string { return name }))
	r.ok(err)
	result := containerd.NewImage(r.client, loaded[0])
	r.ok(result.Unpack(r.ctx, "native"))
	return result
}

// copies lists the unpacked copies of a layer's file.
func (r *rig) copies(seed uint8) []string {
	found, err := filepath.Glob(r.path(fmt.Sprint("root/io.containerd.snapshotter.v1.native/snapshots/*/file-", seed)))
	r.ok(err)
	return found
}

// wantFiles collects garbage first, to show that the layers are referenced.
func (r *rig) wantFiles(seeds ...uint8) {
	r.t.Helper()
	r.ok(r.collect(r.ctx))
	for _, seed := range seeds {
		if len(r.copies(seed)) == 0 {
			r.t.Errorf("layer %d is not unpacked", seed)
		}
		for _, path := range r.copies(seed) {
			if content, _ := os.ReadFile(path); !bytes.Equal(content, imagetest.Noise(seed)) {
				r.t.Errorf("%s has the wrong content", path)
			}
		}
	}
}

func (r *rig) wantNames(want ...string) {
	r.t.Helper()
	records, err := r.client.ImageService().List(r.ctx)
	r.ok(err)
	var names []string
	for _, record := range records {
		if !isID(record.Name) && !isDigestName(record.Name) {
			names = append(names, record.Name)
		}
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		r.t.Errorf("containerd has %v, want %v", names, want)
	}
}
