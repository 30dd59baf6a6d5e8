package upgrade

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func TestBadReleasesAreRefusedBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	good := n.pack(release("2.0"))
	file := func(file []byte) upgrade.Request { return n.serve("2.0", content(file)) }
	recipe := func(edit func(*artifact.Recipe)) upgrade.Request { return file(n.pack(release("2.0"), edit)) }
	with := func(edit func(*upgrade.Request)) upgrade.Request {
		request := file(good)
		edit(&request)
		return request
	}
	_, untrusted, _ := ed25519.GenerateKey(nil)
	damaged := bytes.Clone(good)
	damaged[len(good)/2]++
	for _, c := range []struct {
		why     string
		request upgrade.Request
	}{
		{"none of the keys", recipe(func(r *artifact.Recipe) { r.Keys = []ed25519.PrivateKey{untrusted} })},
		{"none of the keys", file(bytes.Replace(good, []byte("1.33.4"), []byte("1.33.5"), 1))},
		{"none of the keys", with(func(r *upgrade.Request) { r.Signature = "not base64" })},
		{"is not signed", recipe(func(r *artifact.Recipe) { r.Keys = nil })},
		{"is truncated", file(good[:len(good)-1])},
		// Of no stated length.
		{"is truncated", n.serve("2.0", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(good[:len(good)/2]) })},
		{"is too long", file(append(bytes.Clone(good), 0))},
		{"no whole manifest", file(good[:700])},
		{"not a release", file(bytes.Repeat([]byte("<html>"), 200))},
		{"the file is damaged", file(damaged)},
		{"the request says", with(func(r *upgrade.Request) { r.SHA256 = strings.Repeat("0", 64) })},
		{"contains release 2.0, not 2.1", with(func(r *upgrade.Request) { r.Version = "2.1" })},
		{"404", with(func(r *upgrade.Request) { r.URL += "x?token=secret" })},
		{`for the board "kiosk"`, recipe(func(r *artifact.Recipe) { r.Release.Board = "kiosk" })},
		{"is for amd64", recipe(func(r *artifact.Recipe) { r.Release.Arch = "amd64" })},
		{"does not fit", recipe(func(r *artifact.Recipe) {
			r.Root, r.Compress = bytes.NewReader(make([]byte, slotSize+1)), true
		})},
		{"would skip a minor", recipe(func(r *artifact.Recipe) { r.Release.Kubernetes = "1.35.0" })},
		{"cannot go back", recipe(func(r *artifact.Recipe) { r.Release.Kubernetes = "1.32.9" })},
	} {
		before := n.ReadFile(grubBlock)
		n.start(c.request)
		n.await(upgrade.Refused, c.why)
		if n.ReadFile(grubBlock) != before || strings.Trim(n.ReadFile(slotsDir+"b"), "\x00") != "" {
			t.Fatalf("a release that was refused for %q has changed the slot or the boot order", c.why)
		}
	}
	// The image is ahead of a control plane whose own upgrade has not happened.
	n.setAPI("1.32.1")
	n.start(recipe(func(r *artifact.Recipe) { r.Release.Kubernetes = "1.34.3" }))
	n.await(upgrade.Refused, "would skip a minor")
	if strings.Contains(n.Log()+strings.Join(n.Writes(), ""), "secret") {
		t.Error("a URL's token is in the log")
	}
}

func TestDownloadResumes(t *testing.T) {
	t.Parallel()
	const piece = artifact.MaxHead + 1000
	sideBySide(t, map[string]func(n *node, r *http.Request){
		"from where it was": func(*node, *http.Request) {},
		"without ranges":    func(_ *node, r *http.Request) { r.Header.Del("Range") },
		"after damage":      nil,
	}, func(t *testing.T, meddle func(*node, *http.Request)) {
		n := newNode(t, "").boot()
		file := n.pack(release("2.0"))
		var mended, resumed atomic.Bool
		request := n.serve("2.0", func(w http.ResponseWriter, r *http.Request) {
			switch fromStart := strings.HasPrefix(r.Header.Get("Range"), "bytes=0-"); {
			case mended.Load():
				resumed.CompareAndSwap(false, r.Header.Get("Range") == fmt.Sprintf("bytes=%d-", piece))
				if meddle != nil {
					meddle(n, r)
				}
				content(file)(w, r)
			case fromStart:
				w.Header().Set("Content-Length", strconv.Itoa(len(file)))
				_, _ = w.Write(file[:piece])
			default:
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		request.StageOnly, request.SHA256 = true, fmt.Sprintf("%x", sha256.Sum256(file))
		n.start(request)
		if got := n.await(upgrade.Downloading, "503 Service Unavailable; trying again"); got.Progress != piece*100/len(file) {
			t.Errorf("it is at %d%%", got.Progress)
		}
		if n.off(); meddle == nil {
			n.WriteFile(downloadFile, string(file[:piece-100])+strings.Repeat("\x00", 100))
		}
		mended.Store(true)
		n.boot().await(upgrade.Staged, "")
		if !resumed.Load() || !strings.HasPrefix(n.ReadFile(slotsDir+"b"), string(rootOf(release("2.0")))) {
			t.Errorf("resumed: %t, or else the slot is wrong", resumed.Load())
		}
		n.eventually("the download to be deleted", func() bool { _, err := os.Stat(n.Path(downloadFile)); return err != nil })
	})
}

func TestDownloadGoesThroughTheDevicesProxy(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.Facts.Contribute(sdk.RuntimeSettings{Environment: map[string]string{"HTTP_PROXY": n.server.URL}}.Contribution())
	request := n.offer("2.0")
	request.URL, request.StageOnly = strings.Replace(request.URL, n.server.URL, "http://releases.invalid", 1), true
	n.start(request)
	n.await(upgrade.Staged, "")
}

func TestCommandTakesAFileFromAUSBStick(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	file := n.pack(release("2.0"), func(r *artifact.Recipe) { r.Keys = nil })
	head, err := artifact.ParseHead(file)
	n.must(err)
	n.WriteFile("/media/stick/next", string(file))
	for args, want := range map[string]string{
		"stick/next":            "is not signed",
		"stick":                 "is not a file",
		"absent":                "no such file",
		"stick/next more":       "give one release",
		"--retry":               "need a FILE",
		"--pause --cancel":      "do not go together",
		"ftp://host/next":       "http://",
		"stick/next --sha256 x": "hex digits",
	} {
		if _, err := n.keelson(strings.Fields(args)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
	out, err := n.keelson("--stage-only", "stick/next", "--signature", head.Sign(n.key))
	if err != nil || !strings.HasSuffix(out, "2.0: Staged\n") {
		t.Errorf("it printed %q, %v", out, err)
	}
	if out, err := n.keelson("--cancel"); err != nil || !strings.Contains(out, "no upgrade is under way") {
		t.Errorf("it printed %q, %v", out, err)
	}
}

func TestRunningSlotIsNeverTheTarget(t *testing.T) {
	t.Parallel()
	n := newNode(t, "slots = { a = '"+slotsDir+"a', b = '/dev/alias' }")
	n.must(os.Symlink(n.Path(slotsDir+"a"), n.Path("/dev/alias")))
	n.boot().start(n.offer("2.0"))
	n.await(upgrade.Refused, "contains the running system")
	n.boot() // which checks that the slot is whole
}

func TestSlotsAreFoundOnTheRootsOwnDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	root, err := os.Stat(n.Root)
	n.must(err)
	device, _ := deviceNumbers(root)
	for name, label := range map[string]string{"mmcblk0p2": "keelson-a", "mmcblk0p3": "keelson-b"} {
		n.WriteFile("/sys/devices/mmcblk0/"+name+"/uevent", "DEVNAME="+name+"\nDEVTYPE=partition\nPARTNAME="+label+"\n")
		n.WriteFile("/dev/"+name, strings.Repeat("\x00", slotSize))
	}
	n.must(os.MkdirAll(n.Path("/sys/dev/block"), 0o755))
	link := fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device))
	n.must(os.Symlink("../../devices/mmcblk0/mmcblk0p2", n.Path(link)))
	request := n.offer("2.0")
	request.StageOnly = true
	n.boot().start(request)
	n.await(upgrade.Staged, "")
	if !strings.Contains(n.ReadFile("/dev/mmcblk0p3"), `"2.0"`) || strings.Contains(n.ReadFile(slotsDir+"b"), `"2.0"`) {
		t.Error("it wrote to another disk's partition of the same name")
	}
}

func TestOneKnownSignatureAmongSeveralIsEnough(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	_, untrusted, _ := ed25519.GenerateKey(nil)
	n.start(n.serve("2.0", content(n.pack(release("2.0"), func(r *artifact.Recipe) {
		r.Keys = []ed25519.PrivateKey{untrusted, n.key}
	}))))
	n.await(upgrade.Rebooting, "")
}
