package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// buildRoots makes 1.squashfs, and 2.keelson with one more package and another Keelson. The linker shuffles that
	// one's functions, which changes more of it than any edit would. The cloud kernel keeps the full release small.
	buildRoots = `tool=$1 checkout=$2 images=$("$1" lab images)
"$tool" key release
board() {
	printf '%s\n' '[build]' "version = '$1'" 'keys = ["release.pub"]' "images.archives = ['$images']" \
		'os.kernel = "linux-image-cloud-{arch}"' "os.packages = ['grub-common', $2]" \
		'[plugins.upgrade]' '[plugins.control-agent]' >board.toml
	mkdir "keelson-$1"; cp -r "$checkout/rootfs" "keelson-$1"
	CGO_ENABLED=0 go build -C "$checkout" -ldflags="-s -w $3" -o "$PWD/keelson-$1/bin/" \
		./cmd/keelson ./cmd/keelson-plugins ./cmd/keelson-agent
}
board 1
"$tool" build --config board.toml --keelson keelson-1 --out 1.squashfs
board 2 '"zstd"' -randlayout=1
"$tool" lock --config board.toml --keelson keelson-2 --format squashfs --only keelson --only zstd
"$tool" build --config board.toml --keelson keelson-2 --out 2.squashfs
"$tool" release 2.squashfs --key release.key --out 2.keelson`

	// slotsBoard is for a node that has the first root in its running slot, although it has booted the lab's.
	slotsBoard = `cluster.engine = ""
plugins.manifests.enabled = false
plugins.upgrade.slots = { a = "/var/slot-a", b = "/var/slot-b" }
`
	releaseServer = "127.0.0.1:8077"
	fillSlots     = "cat >/var/slot-a; truncate --size=1G /var/slot-a /var/slot-b; keelson wait --timeout 5m upgrade"
)

// releaseBytes counts what a web server sends for a node to stage the next release. It also returns that release's size.
func (b bench) releaseBytes(ctx context.Context) (f figure, full float64, err error) {
	dir := filepath.Join(string(b.files), "releases")
	if err := buildReleases(ctx, dir); err != nil {
		return f, 0, err
	}
	release, err := os.Stat(filepath.Join(dir, "2.keelson"))
	if err != nil {
		return f, 0, err
	}
	f.name, full = "release-bytes", float64(release.Size())
	f.baseline.add("bytes of the full release", full)
	meter := &fixture.Meter{Handler: http.FileServer(http.Dir(dir))}
	stage := func(ctx context.Context, lab rig.Lab) error { return b.stageRelease(ctx, lab, dir, meter) }
	if err := trial(stage).run(ctx); err != nil {
		return f, 0, err
	}
	f.ours.add(fmt.Sprintf("bytes served, in %d answers", meter.Requests.Load()), float64(meter.Bytes.Load()))
	return f, full, nil
}

func buildReleases(ctx context.Context, dir string) error {
	checkout, err := osimage.FindCheckout()
	if err != nil {
		return err
	}
	tool, err := rig.FindTool()
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "sh", "-ec", buildRoots, "sh", tool, checkout)
	build.Dir = dir
	return run.Quiet(build)
}

func (b bench) stageRelease(ctx context.Context, lab rig.Lab, dir string, server http.Handler) error {
	board, err := b.files.Write("slots/board.toml", slotsBoard)
	if err != nil {
		return err
	}
	n, err := b.powerOn(ctx, lab, "n1", []string{
		"--config", board, "--release", "1", "--add", dir + "/release.pub:" + upgrade.KeysDir + "/",
	})
	if err != nil {
		return err
	}
	summary, err := n.Summary(ctx)
	if err != nil {
		return err
	}
	listener, err := rig.ListenInside(ctx, summary.PID, releaseServer)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: server, ReadHeaderTimeout: trialLimit}
	defer func() { _ = web.Close() }()
	go func() { _ = web.Serve(listener) }()
	root, err := os.Open(filepath.Join(dir, "1.squashfs"))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	stage := n.Command(ctx, "sh", "-ec", fillSlots+"; keelson upgrade --stage-only http://"+releaseServer+"/2.keelson")
	stage.Stdin = root
	return run.Quiet(stage)
}
