package channel

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const password = "hunter22"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// desk publishes to a folder, which a private web server serves.
type desk struct {
	t       *testing.T
	dir     string
	key     ed25519.PrivateKey
	public  []byte
	server  *httptest.Server
	channel channel.Channel
	// down has the server refuse everything, and filesDown all but the channel.
	down, filesDown atomic.Bool
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t, dir: t.TempDir(), channel: channel.Channel{Name: "stable", Expires: time.Now().Add(time.Hour)}}
	private, public, err := artifact.NewKey()
	must(t, err)
	must(t, os.WriteFile(d.dir+"/key", private, 0o600))
	must(t, os.Mkdir(d.dir+"/stable", 0o700))
	d.key, err = artifact.ReadPrivateKey(d.dir + "/key")
	must(t, err)
	d.public, d.server = public, httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		if given != password || d.down.Load() || (d.filesDown.Load() && !strings.HasSuffix(r.URL.Path, ".json")) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		r.Header.Del("If-Modified-Since") // a test publishes many times in a second
		http.FileServer(http.Dir(d.dir)).ServeHTTP(w, r)
	}))
	t.Cleanup(d.server.Close)
	d.publish()
	return d
}

func (d *desk) config() string {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.server.Certificate().Raw})
	return fmt.Sprintf("url = %q\nusername = 'berlin'\npassword = %q\nca = '''\n  %s'''\n", d.server.URL, password,
		bytes.ReplaceAll(ca, []byte("\n"), []byte("\n  ")))
}

func (d *desk) index() string { return filepath.Join(d.dir, "stable", channel.IndexName) }

func (d *desk) publish() {
	d.channel.Serial, d.channel.Signed = d.channel.Serial+1, time.Now()
	signed, err := d.channel.Sign([]ed25519.PrivateKey{d.key})
	must(d.t, err)
	must(d.t, os.WriteFile(d.index(), signed, 0o600))
}

// add offers a release, or an app's bundle, to every site. The file has its description in it.
func (d *desk) add(app, version string, edits ...func(*channel.Offer)) {
	offer := channel.Offer{App: app, Board: "till", Arch: "amd64", Version: version, To: []channel.Cohort{{Percent: 100}}}
	offer.File, _ = artifact.Measure(strings.NewReader(describe(offer)))
	for _, edit := range edits {
		edit(&offer)
	}
	must(d.t, os.WriteFile(filepath.Join(d.dir, "stable", offer.FileName()), []byte(describe(offer)), 0o600))
	d.channel.Offers = append(d.channel.Offers, offer)
	d.publish()
}

func (d *desk) halt(version string, halted bool) {
	for i, offer := range d.channel.Offers {
		if offer.Version == version {
			d.channel.Offers[i].Halted = halted
		}
	}
	d.publish()
}

// device has a stand-in for "keelson upgrade" and "keelson app". The scenarios run the real ones.
type device struct {
	*plugintest.Device
	t    *testing.T
	port uint16

	status  upgrade.Status
	request upgrade.Request
	starts  int

	apps []appcall.App
	// installs has the content of each file that an install has fetched. answers are by version.
	installs []string
	answers  map[string]appcall.Answer
}

func freePort(t *testing.T) uint16 {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	must(t, free.Close())
	return uint16(free.Addr().(*net.TCPAddr).Port)
}

func (d *desk) device(config string) *device {
	n := &device{t: d.t, port: freePort(d.t)}
	n.Device = plugintest.New(d.t, definition(n.port))
	n.status.Phase = upgrade.Idle
	n.WriteFile(upgrade.KeysDir+"/desk.pub", string(d.public))
	n.Programs.Handle("keelson", n.keelson)
	n.runs("1.0")
	n.Describe(config)
	d.t.Cleanup(func() { _ = n.Component(name).Stop(context.Background(), n.Host()) })
	return n
}

func (n *device) runs(version string) {
	n.WriteFile(upgrade.ReleaseFile, fmt.Sprintf(`{"board": "till", "arch": "amd64", "version": %q}`, version))
}

func (n *device) reboot() {
	n.Stop(name)
	must(n.t, os.RemoveAll(n.Path(runDir)))
}

// commit is the end of an upgrade, or of a rollback.
func (n *device) commit(version, by string) {
	n.runs(version)
	n.status = upgrade.Status{Version: version, By: by, Phase: upgrade.Committed, Failed: n.status.Failed}
	n.reboot()
}

func (n *device) fallBack() {
	n.status.Phase, n.status.Reason = upgrade.FellBack, "no sensor"
	n.status.Failed = []upgrade.Failure{{Version: n.status.Version, Reason: "no sensor", Retry: n.request.Retry}}
	n.reboot()
}

func (n *device) Start(_ context.Context, _ *sdk.Host, request upgrade.Request) error {
	if request.URL != n.request.URL || n.status.Phase == upgrade.Idle {
		n.status.Version, n.status.By, n.status.Phase = request.Version, request.By, upgrade.Downloading
		n.starts++
	}
	n.request = request
	return nil
}

func (n *device) Pause(context.Context, *sdk.Host) error { return nil }

func (n *device) Cancel(context.Context, *sdk.Host) error {
	n.status = upgrade.Status{Phase: upgrade.Idle, Failed: n.status.Failed}
	return nil
}

func (n *device) Status(context.Context, *sdk.Host) (upgrade.Status, error) { return n.status, nil }

func (n *device) keelson(ctx context.Context, program sdk.Program) ([]byte, error) {
	switch program.Args[0] + " " + program.Args[1] {
	case "app list":
		return json.Marshal(n.apps)
	case "app cancel":
		n.apps = slices.DeleteFunc(n.apps, func(app appcall.App) bool { return app.State == "arriving" })
		return nil, nil
	case "app " + appcall.InstallCall:
		var request appcall.Request
		if err := json.Unmarshal(program.Input, &request); err != nil {
			return nil, err
		}
		content, err := fetch(ctx, request.URL)
		if err != nil {
			return nil, err
		}
		if n.installs = append(n.installs, content); n.answers[request.Version] == (appcall.Answer{}) {
			n.apps = []appcall.App{{Name: request.Name, Version: request.Version, State: "ready", Settled: true}}
		}
		return json.Marshal(n.answers[request.Version])
	}
	var out bytes.Buffer
	call := sdk.Invocation{Args: program.Args[1:], Stdin: bytes.NewReader(program.Input), Stdout: &out, Stderr: io.Discard}
	err := upgrade.Command(n).Run(ctx, nil, call)
	return out.Bytes(), err
}

// fetch reads as the other plugins do.
func fetch(ctx context.Context, url string) (string, error) {
	server := download.NewServer(url, &http.Transport{})
	defer server.Close()
	content, _, err := download.Read(ctx, server, 0, download.ToEnd)
	return string(content), err
}

func (n *device) wantServed(url, want string) {
	n.t.Helper()
	content, err := fetch(n.t.Context(), url)
	n.wantText(fmt.Sprint(content, " ", err), want)
}

// sync polls, and does what the host would then.
func (n *device) sync() sdk.Status {
	n.t.Helper()
	for _, component := range []string{stickName, pollName} {
		if slices.Contains(n.Names(), component) {
			n.Apply(component)
		}
	}
	return n.settle()
}

func (n *device) settle() sdk.Status {
	n.t.Helper()
	for range 4 {
		n.Apply(name)
		status := n.Check(name)
		if !status.Ready {
			n.t.Fatalf("it is not ready: %s", status.Message)
		} else if status.Outputs[installOutput] == "" {
			return status
		}
		n.Apply(appsName)
	}
	n.t.Fatal("it never stops installing")
	return sdk.Status{}
}

// want syncs, and wants this outcome in the device's reports, with a text in its reason.
func (n *device) want(kind outcome, reason string) {
	n.t.Helper()
	outputs := n.sync().Outputs
	n.wantText(outputs["report.channel_outcome"]+": "+outputs["report.channel_reason"], string(kind)+": ", reason)
}

func (n *device) wantText(got any, parts ...string) {
	n.t.Helper()
	for _, want := range parts {
		if !strings.Contains(fmt.Sprint(got), want) {
			n.t.Fatalf("got %q, want %q in it", fmt.Sprint(got), want)
		}
	}
}

func (n *device) wantUpgrade(version string, phase upgrade.Phase, starts int) {
	n.t.Helper()
	if n.status.Version != version || n.status.Phase != phase || n.starts != starts {
		n.t.Fatalf("the upgrade is %q after %d starts, want %s %s after %d", n.status, n.starts, version, phase, starts)
	}
}

// windowIn returns the key for one that opens in so many hours, and lasts for two.
func windowIn(hours int) string {
	opens := time.Now().UTC().Add(time.Duration(hours) * time.Hour)
	closes := opens.Add(2 * time.Hour)
	return fmt.Sprintf("window = {start = '%s', end = '%s'}\n", opens.Format("15:04"), closes.Format("15:04"))
}
