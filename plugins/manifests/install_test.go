package manifests_test

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/wellknown"
)

func TestBadInputChangesNothing(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", ""))
	good, before := d.bundle("1.2", shopFiles("three", ""), "a new layer"), d.state()
	for want, bundle := range map[string][]byte{
		"not a bundle":                       []byte(strings.Repeat("<html>", 200)),
		"or it is cut off":                   nil,
		"is truncated":                       good[:len(good)-2048],
		"is too long":                        append(bytes.Clone(good), 0),
		"does not match its signed checksum": bytes.Replace(good, []byte("a new layer"), []byte("a bad layer"), 1),
		"none of the keys":                   bytes.Replace(good, []byte(`"1.2"`), []byte(`"1.3"`), 1),
		"leaves out what its base has":       d.bundle("1.2", shopFiles("three", ""), "absent", "absent"),
		"add --allow-downgrade":              d.bundle("1.0.1", shopFiles("old", ""), "layer"),
		"give it a higher version":           d.bundle("1.1", shopFiles("other", ""), "layer"),
		"shop/shop.yaml:1":                   d.bundle("1.2", files{"shop.yaml": "["}, "layer"),
		"it has no manifests":                d.bundle("1.2", files{"notes.md": "none"}, "layer"),
	} {
		err := d.tryInstall(bundle).Err
		d.wantText(err, want)
		d.wantText(err, "nothing has changed")
		if d.state() != before {
			t.Fatalf("the bundle that fails with %q has changed something", want)
		}
	}
}

func TestABundleTakesWhatItLeavesOutFromTheDevice(t *testing.T) {
	const layer = "the OS image's layer"
	d := newTill(t, "")
	inImage := "/usr/share/keelson/images/board/blobs/sha256/" + appbundle.Identify([]byte(layer)).SHA256
	d.WriteFile(inImage, layer)
	d.must(d.tryInstall(d.bundle("1.1", shopFiles("two", ""), layer, layer)).Err)
	d.must(os.Remove(d.Path(inImage))) // as the next release would
	d.must(d.tryInstall(d.bundle("1.2", shopFiles("three", ""), layer, layer)).Err)
	d.sync()
	d.wantWord("three")
}

func TestInstallingAgainRepairsADamagedBlob(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", ""))
	blob := storeDir + "/blobs/" + appbundle.Identify([]byte("layer")).SHA256
	d.WriteFile(blob, "LAYER")
	d.install("1.1", shopFiles("two", ""))
	d.wantText(d.ReadFile(blob), "layer")
}

func TestADownloadThatBreaksOffIsFinishedUnattended(t *testing.T) {
	for _, ranges := range []bool{true, false} {
		d := newTill(t, "")
		bundle := d.bundle("1.1", shopFiles("two", ""), strings.Repeat("layer", 100_000))
		var mended atomic.Bool
		var requests, lastOffset atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			offset, _, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Range"), "bytes="), "-")
			from, _ := strconv.ParseInt(offset, 10, 64)
			if lastOffset.Store(from); !ranges {
				r.Header.Del("Range")
			}
			content := breakingReader{bytes.NewReader(bundle), &mended}
			http.ServeContent(w, r, "shop.app", time.Time{}, content)
		}))
		t.Cleanup(server.Close)
		d.wantText(d.TryRun("", "app", "install", server.URL+"?token=secret").Err, "goes on in the background")
		d.wantText(d.Check("app-installer").Message, "the install of shop 1.1 was cut short")
		d.wantText(d.Run("app", "list"), "arriving")
		mended.Store(true)
		requests.Store(0)
		d.Converge("app-installer")
		d.sync()
		d.wantWord("two")
		if (ranges && lastOffset.Load() < int64(len(bundle)/3)) || requests.Load() > 2 ||
			strings.Contains(d.Log(), "secret") {
			t.Errorf("with ranges %t, %d requests ended at %d\n%s", ranges, requests.Load(), lastOffset.Load(), d.Log())
		}
	}
}

// breakOff leaves an install unfinished.
func (d *till) breakOff() {
	bundle := d.bundle("1.1", shopFiles("two", ""), strings.Repeat("layer", 100_000))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "shop.app", time.Time{}, breakingReader{bytes.NewReader(bundle), new(atomic.Bool)})
	}))
	defer server.Close()
	d.wantText(d.TryRun("", "app", "install", server.URL).Err, "goes on in the background")
}

func TestCancelLeavesNothingOfAnInstall(t *testing.T) {
	d := newTill(t, "")
	before := d.state()
	d.breakOff()
	d.wantText(d.Run("app", "cancel"), "the install of shop 1.1 is cancelled")
	if status := d.Check("app-installer"); d.state() != before || !status.Ready || status.RecheckIn != 0 {
		t.Errorf("the installer has %+v, and the device %s", status, d.state())
	}
	d.wantText(d.Run("app", "cancel"), "no install is unfinished")
}

func TestAnInstallIsResumedSoonAlthoughTheStoreWasLocked(t *testing.T) {
	d := newTill(t, "")
	d.breakOff()
	unlock, err := appstore.Store{Root: d.Path("/")}.TryLock()
	d.must(err)
	if status := d.Check("app-installer"); !status.Ready || status.RecheckIn == 0 {
		t.Errorf("got %+v", status)
	}
	unlock()
	d.wantText(d.Check("app-installer").Message, "cut short")
}

// breakingReader fails halfway, until it is mended.
type breakingReader struct {
	*bytes.Reader
	mended *atomic.Bool
}

func (r breakingReader) Read(data []byte) (int, error) {
	if int64(r.Len()) < r.Size()/2 && !r.mended.Load() {
		return 0, os.ErrClosed
	}
	return r.Reader.Read(data)
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	out, err := exec.Command(command[0], command[1:]...).CombinedOutput() //nolint:noctx // it also cleans up
	if err != nil {
		t.Fatalf("%q: %v: %s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestAUSBStickNeedsNoTyping(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting a loop device needs root")
	}
	d, stick, image := newTill(t, "stick_label = 'KEELSON-APP'"), t.TempDir(), filepath.Join(t.TempDir(), "stick")
	for name, content := range map[string][]byte{
		"shop-1.10.app": d.bundle("1.10", shopFiles("ten", ""), "shared", "shared"),
		"SHOP (1).bin":  d.bundle("1.9", shopFiles("nine", ""), "shared"),
		"._shop.app":    []byte("left by macOS"), "notes.txt": []byte("hello"), "empty.app": nil,
	} {
		d.must(os.WriteFile(filepath.Join(stick, name), content, 0o644))
	}
	run(t, "mkfs.ext4", "-q", "-L", "keelson-app", "-d", stick, image, "4M")
	loop := run(t, "losetup", "--find", "--show", "--read-only", image)
	t.Cleanup(func() { run(t, "losetup", "--detach", loop) })
	d.must(errors.Join(os.MkdirAll(d.Path("/dev"), 0o755), os.Symlink(loop, d.Path(loop))))
	plugIn := func() {
		for _, table := range []string{"", "7 0 4096 " + filepath.Base(loop) + "\n"} {
			d.WriteFile("/proc/partitions", table)
			d.wantText(d.Check("app-installer").Message, "come or gone")
			d.Apply("app-installer")
		}
		d.sync()
	}
	plugIn()
	d.wantWord("ten")
	if status := d.Check("app-installer"); !status.Ready || len(status.Warnings) != 1 {
		t.Errorf("got %+v", status)
	}
	d.wantText(d.Check("app-installer").Warnings, "cannot install empty.app on")
	d.settle()
	d.install("2.0", shopFiles("broken", ""))
	d.report(wellknown.Rollout{Failure: "it crashed"})
	plugIn()
	d.wantWord("ten")
}
