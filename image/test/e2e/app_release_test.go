//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	packing "keelson.dev/keelson/image/build/releases"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// A lab's root is only a list of layers. Here, noise after that list stands in for a filesystem.
const (
	sharedBytes = 32 << 20
	newBytes    = 2 << 20
	// spareBytes allows for the head, the index, and the chunks around each change.
	spareBytes = 512 << 10
)

func seededNoise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

func fillSlotA(t *testing.T, node scenario.Node) {
	t.Helper()
	fill := node.Rig.Command(t.Context(), "dd", "of=/dev/disk/by-partlabel/keelson-a", "bs=1M", "seek=1",
		"conv=notrunc,fsync", "status=none")
	fill.Stdin = bytes.NewReader(seededNoise(1, sharedBytes))
	scenario.Must(t, run.Quiet(fill))
}

// filledRelease has what fillSlotA writes, at other offsets and with something new in the middle.
func filledRelease(t *testing.T, r *scenario.Releases, version string, options ...string) scenario.Release {
	t.Helper()
	release := r.Make(t, version, options...)
	file, err := os.ReadFile(release.File)
	scenario.Must(t, err)
	head, err := artifact.ParseHead(file)
	scenario.Must(t, err)
	shared := seededNoise(1, sharedBytes)
	root := slices.Concat(file[len(head.Bytes):][:head.Manifest.Root.Size],
		shared[:sharedBytes/2], seededNoise(2, newBytes), shared[sharedBytes/2:])
	packed, err := packing.Pack(t.Context(), packing.Options{Out: release.File, KeyFiles: []string{r.Key()}},
		head.Manifest.Release, bytes.NewReader(root))
	scenario.Must(t, err)
	release.SHA256 = packed.SHA256
	return release
}

func serveMetered(t *testing.T, r *scenario.Releases, node scenario.Node) *fixture.Meter {
	meter := &fixture.Meter{Handler: r.Handler}
	r.Handler = meter
	r.ServeTo(t, node)
	r.Handler = meter.Handler
	return meter
}

func wantServed(t *testing.T, meter *fixture.Meter, least, most int64) {
	t.Helper()
	served := meter.Bytes.Load()
	if t.Logf("the server has sent %d bytes", served); served < least || served > most {
		t.Errorf("want %d to %d", least, most)
	}
}

// TestAppSmallRelease has a node without Kubernetes fetch what it lacks through a power cut, and go back.
func TestAppSmallRelease(t *testing.T) {
	const board = `cluster.engine = ""
plugins.manifests.enabled = false
plugins.upgrade = { settle = "1s", download_rate = "500kB" }
`
	const download = "/var/lib/keelson/upgrade/download"
	lab := scenario.NewLab(t)
	u := upgradable{releases: scenario.NewReleases(t, lab)}
	u.options = []string{"--config", scenario.File(t, "board.toml", board)}
	u.Node = scenario.Up(t, lab, "n1", u.releases.Options("1.0", u.options...)...)
	meter := serveMetered(t, u.releases, u.Node)
	next := filledRelease(t, u.releases, "2.0", u.options...)
	fillSlotA(t, u.Node)
	u.Await(t, "the release to be served", "curl -fsI "+next.URL+" && keelson wait upgrade")

	scenario.Step(t, "a corrupt chunk changes nothing", func(t *testing.T) {
		file, err := os.ReadFile(next.File)
		scenario.Must(t, err)
		file[sharedBytes/2+100<<10]++
		scenario.Must(t, os.WriteFile(next.File+".corrupt", file, 0o644))
		u.wantRefusal(t, "is not the signed one", next.URL+".corrupt")
		u.wantRefusal(t, "slot b is empty", "--rollback")
	})
	scenario.Step(t, "a full disk is waited out", func(t *testing.T) {
		u.Shell(t, "mount -t tmpfs -o size=8M full /var/lib/keelson/upgrade")
		u.start(t, next)
		u.Await(t, "it to say what it needs", "keelson upgrade | grep 'MiB more room in /var/lib/keelson/upgrade'")
		u.Shell(t, "keelson upgrade --cancel; umount --lazy /var/lib/keelson/upgrade")
	})
	scenario.Step(t, "a capped download resumes after a power cut", func(t *testing.T) {
		meter.Bytes.Store(0)
		u.start(t, next)
		u.Shell(t, fmt.Sprintf(`until [ "$(stat -c %%s %s 2>/dev/null || echo 0)" -gt %d ]; do sleep 0.1; done; sync %[1]s
			keelson upgrade | grep 'Downloading .* MB are new, and come from the server'`, download, sharedBytes/2+newBytes/2))
		u.Cut(t)
		meter.Bytes.Store(0) // the server may have sent more than the node had read
		u.Up(t)
		u.AwaitUpgrade(t, "2.0", upgrade.Committed)
		u.wantCommitted(t, "b", "2.0")
		wantServed(t, meter, 1, newBytes/2+spareBytes)
	})
	scenario.Step(t, "it rolls back", func(t *testing.T) {
		u.Run(t, "keelson", "upgrade", "--rollback", "--detach")
		u.wantCommitted(t, "a", "1.0")
		u.AwaitUpgrade(t, "1.0", upgrade.Committed)
	})
}

// TestAppSmallReleaseOfASite rolls a release out to a control plane and a worker, of which only the first downloads it.
func TestAppSmallReleaseOfASite(t *testing.T) {
	scenario.Soak(t)
	const listening = "ss -Hltn sport = 6440 | grep ."
	s := newSite(t, "a=control-plane", "w=worker")
	s.options = append(s.options, "--config", scenario.File(t, "board.toml", agentBoard))
	r := scenario.NewReleases(t, s.lab)
	next := filledRelease(t, r, "2.0", s.options...)
	s.options = r.Options("1.0", s.options...)
	a, w := s.up(t, "a", osimage.Systemd), s.up(t, "w", osimage.Systemd)
	servedToA, servedToW := serveMetered(t, r, a), serveMetered(t, r, w)
	fillSlotA(t, a)
	fillSlotA(t, w)
	waitForAll(t, a, w)

	scenario.Step(t, "only the site's nodes may read a staged release", func(t *testing.T) {
		a.Shell(t, "! "+listening)
		a.Run(t, "keelson", "upgrade", next.URL, "--stage-only")
		a.Await(t, "the port to open", listening)
		wantIn(t, a.Shell(t, `address=$(ss -Hltn sport = 6440 | awk '{ print $4 }')
			! curl -sSk "https://$address/sha256/" 2>&1`), "certificate required")
		wantServed(t, servedToA, newBytes, newBytes+spareBytes)
		a.Run(t, "keelson", "upgrade", "--cancel")
		servedToA.Bytes.Store(0)
	})
	scenario.Step(t, "the site downloads once", func(t *testing.T) {
		applyUpgrade(t, a, next)
		awaitRollout(t, a, "Succeeded 2/2")
		wantServed(t, servedToA, newBytes, newBytes+spareBytes)
		wantServed(t, servedToW, 1, 64<<10) // the signed manifest
		a.Await(t, "the port to close", "! "+listening)
	})
	scenario.Step(t, "a worker rolls back", func(t *testing.T) {
		w.Run(t, "keelson", "upgrade", "--rollback", "--detach")
		w.AwaitUpgrade(t, "1.0", upgrade.Committed)
		upgradable{Node: w}.wantCommitted(t, "a", "1.0")
	})
}
