//go:build e2e

package e2e

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	upgradeBoard = "[plugins.upgrade]\nsettle = '1s'\nattempts = 5\n[plugins.obstacle]\n"
	grubEnv      = "/boot/efi/grub/grubenv"
)

// upgradable is one node, and the releases for it.
type upgradable struct {
	scenario.Node
	releases *scenario.Releases
	options  []string
}

func newUpgradable(t *testing.T, init osimage.Init) upgradable {
	lab, obstacle := scenario.NewLab(t), buildObstacle(t)
	u := upgradable{releases: scenario.NewReleases(t, lab), options: []string{
		"--init", string(init), "--config", scenario.File(t, "board.toml", upgradeBoard),
		"--add", obstacle + ":" + vendorPlugins,
	}}
	u.Node = scenario.Up(t, lab, "n1", u.releases.Options("1.0", u.options...)...)
	return u
}

func (u upgradable) release(t *testing.T, version string, options ...string) scenario.Release {
	t.Helper()
	return u.releases.Make(t, version, slices.Concat(u.options, options)...)
}

func (u upgradable) obstruct(t *testing.T, how string) {
	t.Helper()
	u.Shell(t, "mkdir -p /var/obstacle; touch /var/obstacle/"+how+"; sync -f /var")
}

func (u upgradable) start(t *testing.T, release scenario.Release, options ...string) {
	t.Helper()
	u.Await(t, "the release to be served", "curl -fsI "+release.URL+" && keelson upgrade")
	u.Run(t, append([]string{"keelson", "upgrade", release.URL, "--sha256", release.SHA256, "--detach"}, options...)...)
}

// wantCommitted also wants the boot order to contain nothing else.
func (u upgradable) wantCommitted(t *testing.T, slot, version string) {
	t.Helper()
	u.Await(t, "release "+version+" to run from slot "+slot+", with no trial to come", `
		grep -qw keelson.slot=`+slot+` /proc/cmdline
		test "$(jq -r .version `+upgrade.ReleaseFile+`)" = `+version+`
		test "$(grub-editenv `+grubEnv+` list | grep -v '=$')" = keelson_slot=`+slot)
}

// fallsBack has the timer end the trial soon, which no release that is to succeed could bear.
func (u upgradable) fallsBack(t *testing.T, release scenario.Release, limit, why string) {
	u.Shell(t, `mkdir -p /var/lib/keelson/config.d; echo "plugins.upgrade.trial = '`+limit+
		`'" >/var/lib/keelson/config.d/trial.toml; keelson reload`)
	u.start(t, release)
	status := u.AwaitUpgrade(t, release.Version, upgrade.FellBack)
	t.Log(status)
	if !strings.Contains(status.Reason, why) || len(status.Failed) != 1 || status.Running != "2.0" {
		t.Errorf("want it back on 2.0 because %q, got %+v", why, status)
	}
	u.wantCommitted(t, "b", "2.0")
	u.Await(t, "the release to be served", "curl -fsI "+release.URL)
	u.wantRefusal(t, "FellBack", release.URL)
}

func (u upgradable) wantRefusal(t *testing.T, why string, args ...string) {
	t.Helper()
	bootOrder := u.Run(t, "cat", grubEnv)
	_, err := u.Rig.Run(t.Context(), append([]string{"keelson", "upgrade"}, args...)...)
	if t.Log(err); err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("want a refusal that says %q", why)
	}
	if now := u.Run(t, "cat", grubEnv); now != bootOrder {
		t.Fatalf("the boot order has changed to %s", now)
	}
}

func TestUpgrade(t *testing.T) {
	u := newUpgradable(t, osimage.Systemd)
	u.releases.ServeTo(t, u.Node)
	good := u.release(t, "2.0", "--zstd", "--pad", "4")
	stuck := u.release(t, "3.0", "--config", scenario.File(t, "board.toml", upgradeBoard+"stuck = true\n"))
	u.Wait(t)

	scenario.Step(t, "bad releases are refused before the boot order changes", func(t *testing.T) { u.refuses(t, good) })
	scenario.Step(t, "a Guard blocks it", func(t *testing.T) {
		u.obstruct(t, "refuse")
		u.start(t, good)
		status := u.AwaitUpgrade(t, "2.0", upgrade.Held)
		if !strings.Contains(status.Reason, "obstacle refuses the upgrade: a batch is running") {
			t.Error(status)
		}
		u.Await(t, "the status to show the Guard", "keelson why upgrade | grep 'a batch is running'")
		u.wantCommitted(t, "a", "1.0")
	})
	scenario.Step(t, "a good release commits", func(t *testing.T) {
		u.start(t, good, "--allow-stop")
		u.AwaitUpgrade(t, "2.0", upgrade.Committed)
		u.wantCommitted(t, "b", "2.0")
		u.Shell(t, "keelson boots | grep 'release 2.0'; test -e /run/keelson-trial/committed; "+
			"test ! -e /var/lib/keelson/upgrade/download")
	})
	scenario.Step(t, "one that never gets ready falls back", func(t *testing.T) {
		u.Run(t, "rm", "/var/obstacle/refuse")
		u.fallsBack(t, stuck, "20s", "the sensor does not answer")
		u.Wait(t)
	})
}

func (u upgradable) refuses(t *testing.T, good scenario.Release) {
	u.Await(t, "the release to be served", "curl -fsI "+good.URL)
	stranger := filepath.Join(t.TempDir(), "stranger")
	tool := func(args ...string) string { return inCheckout(t, "bin/keelson-image", args...) }
	tool("key", stranger)
	u.wantRefusal(t, "none of the keys", good.URL, "--signature", tool("sign", good.File, "--key", stranger+".key"))

	content, err := os.ReadFile(good.File)
	scenario.Must(t, err)
	head, err := artifact.ParseHead(content)
	scenario.Must(t, err)
	scenario.Must(t, os.WriteFile(good.File+".short", content[:len(head.Bytes)+100], 0o644))
	u.wantRefusal(t, "is truncated", good.URL+".short")

	// No such Kubernetes need exist, and no such root boot, for a node to refuse them.
	const kubernetes = `.kubernetes |= (split(".") | .[1] |= (tonumber + 2 | tostring) | join("."))`
	for _, bad := range []struct {
		name, edit, why string
		size            int64
	}{
		{"oversized", ".", "does not fit", 256<<20 + 1},
		{"skipping", kubernetes, "would skip a minor", 1},
		{"older", `.version = "0.10"`, "older than the running 1.0", 1},
	} {
		u.packZeros(t, good.File+"."+bad.name, `.version = "2.0" | `+bad.edit, bad.size)
		u.Shell(t, "cd /var/tmp; curl -fso "+bad.name+" "+good.URL+"."+bad.name)
		u.wantRefusal(t, bad.why, "/var/tmp/"+bad.name)
	}
	u.Shell(t, "cmp -n 1048576 /dev/zero /dev/disk/by-partlabel/keelson-b")
}

// packZeros signs what keelson-image would not, as the node's own release after a change by jq.
func (u upgradable) packZeros(t *testing.T, file, edit string, size int64) {
	release, err := upgrade.ReadRelease(scenario.File(t, "release.json", u.Run(t, "jq", edit, upgrade.ReleaseFile)))
	scenario.Must(t, err)
	key, err := artifact.ReadPrivateKey(u.releases.Key())
	scenario.Must(t, err)
	recipe := artifact.Recipe{
		Release: release, Root: bytes.NewReader(make([]byte, size)), Keys: []ed25519.PrivateKey{key},
		Compress: true, Scratch: t.TempDir(),
	}
	var packed bytes.Buffer
	scenario.Must(t, recipe.Write(&packed))
	scenario.Must(t, os.WriteFile(file, packed.Bytes(), 0o644))
}

func TestUpgradeThroughPowerCuts(t *testing.T) {
	scenario.Soak(t)
	u := newUpgradable(t, osimage.OpenRC)
	server := &falteringServer{Handler: u.releases.Handler}
	u.releases.Handler = server
	u.releases.ServeTo(t, u.Node)
	good := u.release(t, "2.0", "--pad", "200")
	hostless := u.release(t, "3.0", "--remove", "/usr/bin/keelson")
	u.Wait(t)
	cutIn := func(phase upgrade.Phase, reach func(t *testing.T)) {
		scenario.Step(t, string(phase), func(t *testing.T) {
			reach(t)
			u.Cut(t)
			u.Up(t)
			u.Shell(t, "grep -qw keelson.slot=a /proc/cmdline")
		})
	}
	cutIn(upgrade.Downloading, func(t *testing.T) {
		server.faltering.Store(true)
		u.start(t, good, "--stage-only")
		u.Await(t, "a tenth of the download", `test "$(keelson upgrade --json | jq .progress)" -ge 10`)
	})
	cutIn(upgrade.Writing, func(t *testing.T) {
		u.AwaitUpgrade(t, "2.0", upgrade.Downloading)
		server.faltering.Store(false)
		t.Log(u.Shell(t, `slot=/dev/disk/by-partlabel/keelson-b;
			plugin=$(keelson plugins --json | jq '.[] | select(.name == "upgrade").pid')
			while cmp -s -n 1 -i 10M /dev/zero $slot; do sleep 0.02; done
			kill -STOP $plugin;
				if cmp -s -n 1 -i 199M /dev/zero $slot; then echo the slot is torn; else echo the slot is being read back; fi`))
		if !server.resumed.Load() {
			t.Error("the download began again from its start")
		}
	})
	cutIn(upgrade.Staged, func(t *testing.T) { u.AwaitUpgrade(t, "2.0", upgrade.Staged) })
	cutIn(upgrade.Draining, func(t *testing.T) {
		u.Wait(t)
		u.obstruct(t, "hang-drain")
		u.start(t, good)
		u.Await(t, "the obstacle to be reached", "test -e /run/obstacle-hangs")
		u.AwaitUpgrade(t, "2.0", upgrade.Draining)
		u.obstruct(t, "hang-stop") // for the next boot, which goes on by itself
	})
	scenario.Step(t, string(upgrade.Rebooting), func(t *testing.T) {
		u.Await(t, "the obstacle to be reached", "test -e /run/obstacle-hangs")
		u.AwaitUpgrade(t, "2.0", upgrade.Rebooting)
		u.Shell(t, `mkdir -p /var/lib/keelson/config.d; echo "plugins.obstacle.stuck = true" `+
			`>/var/lib/keelson/config.d/stuck.toml; sync -f /var`)
		u.Cut(t)
		u.Up(t)
	})
	cutIn(upgrade.Trial, func(t *testing.T) {
		u.AwaitUpgrade(t, "2.0", upgrade.Trial)
		u.Shell(t, "grep -qw keelson.slot=b /proc/cmdline; pgrep -f trial-time[r]; "+
			"rm /var/lib/keelson/config.d/stuck.toml; sync -f /var")
	})
	scenario.Step(t, string(upgrade.Committed), func(t *testing.T) {
		u.AwaitUpgrade(t, "2.0", upgrade.Committed)
		u.Cut(t)
		u.Up(t)
		u.wantCommitted(t, "b", "2.0")
		u.Wait(t)
	})
	scenario.Step(t, "a release whose host never starts falls back", func(t *testing.T) {
		u.fallsBack(t, hostless, "5s", "never started")
		u.Wait(t)
	})
}

// falteringServer can be made to end a root of 200 MiB after its first 30.
type falteringServer struct {
	http.Handler
	faltering, resumed atomic.Bool
}

func (s *falteringServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var offset int
	_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &offset) // without one, it is the start
	fromStart := offset < 1<<20
	isIndex := offset >= 200<<20
	switch {
	case isIndex:
		s.Handler.ServeHTTP(w, r)
	case s.faltering.Load() && !fromStart:
		w.WriteHeader(http.StatusServiceUnavailable)
	case s.faltering.Load():
		s.Handler.ServeHTTP(&shortWriter{w, 30 << 20}, r)
	default:
		s.resumed.CompareAndSwap(false, !fromStart)
		s.Handler.ServeHTTP(w, r)
	}
}

type shortWriter struct {
	http.ResponseWriter
	left int
}

func (w *shortWriter) Write(data []byte) (int, error) {
	if w.left -= len(data); w.left < 0 {
		return 0, http.ErrAbortHandler
	}
	return w.ResponseWriter.Write(data)
}
