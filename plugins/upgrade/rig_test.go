package upgrade

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	seeded "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	slotSize  = 4 << 20
	slotsDir  = "/dev/disk/by-partlabel/keelson-"
	grubBlock = "/boot/efi/grub/grubenv"
	// waitLimit only keeps a broken run from hanging.
	waitLimit = 2 * time.Minute
	poll      = 100 * time.Millisecond
)

// node is a device in a temporary folder, with the boot loader's real tools.
// Its slots are files, and a root is a release's description and some noise.
type node struct {
	*testing.T
	*plugintest.Device
	settings string
	loader   loader
	key      ed25519.PrivateKey
	exchange *sitefiles.Exchange
	server   *httptest.Server
	// files maps a URL's path to its http.HandlerFunc.
	files sync.Map

	slot  slot
	boots int
	// power ends with this boot, and off returns once the plugin has stopped.
	power context.Context
	cut   context.CancelFunc
	off   func()
}

func newNode(t *testing.T, settings string) *node {
	n := &node{
		T: t, Device: plugintest.New(t, New()), settings: "settle = '0s'\n" + settings, loader: grub{grubBlock},
		exchange: sitefiles.New(exchangeName, 0), off: func() {},
	}
	n.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler, found := n.files.Load(r.URL.Path); found {
			handler.(http.HandlerFunc)(w, r) //nolint:forcetypeassert // serve stores no other
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(n.server.Close)
	private, public, err := artifact.NewKey()
	n.must(err)
	n.WriteFile("/signing.key", string(private))
	n.WriteFile(upgrade.KeysDir+"/release.pub", string(public))
	n.key, err = artifact.ReadPrivateKey(n.Path("/signing.key"))
	n.must(err)
	for slot, content := range map[string][]byte{"a": rootOf(release("1.0")), "b": nil} {
		n.WriteFile(slotsDir+slot, string(content))
		n.must(os.Truncate(n.Path(slotsDir+slot), slotSize))
	}
	if strings.Contains(settings, "u-boot") {
		n.flashUBoot()
	} else {
		n.install("grub-editenv")
		n.WriteFile(grubBlock, "")
	}
	n.setEnvironment(environment{slotVariable: "a", "others": "stay"})
	return n
}

func (n *node) flashUBoot() {
	n.install("fw_printenv", "fw_setenv", "mkenvimage")
	n.WriteFile("/defaults", "bootdelay=0\n")
	var config string
	for _, name := range []string{"/environment", "/redundant"} {
		_, err := runTool(n.T.Context(), n.Host(), "mkenvimage", "-r", "-s", "0x2000", "-o", n.Path(name),
			n.Path("/defaults"))
		n.must(err)
		config += n.Path(name) + " 0x0 0x2000\n"
	}
	n.WriteFile("/etc/fw_env.config", config)
	n.loader = uBoot{"/etc/fw_env.config"}
}

func (n *node) install(tools ...string) {
	n.must(os.MkdirAll(n.Path("/usr/bin"), 0o755))
	for _, tool := range tools {
		program, err := exec.LookPath(tool)
		if err != nil && os.Getenv("CI") != "true" {
			n.Skipf("this test needs %s: run `sudo make deps`", tool)
		}
		n.must(err)
		n.must(os.Symlink(program, n.Path("/usr/bin/"+tool)))
	}
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) environment() environment {
	variables, err := n.loader.read(n.T.Context(), n.Host())
	n.must(err)
	return variables
}

func (n *node) setEnvironment(variables environment) {
	n.must(n.loader.write(n.T.Context(), n.Host(), variables))
}

// boot cuts the power, chooses a slot as the boot scripts do, and starts a new plugin.
func (n *node) boot() *node {
	n.Helper()
	n.off()
	variables, trial := n.environment(), ""
	if n.slot = "a"; variables[slotVariable] == "b" {
		n.slot = "b"
	}
	if variables[trialVariable] != "" && variables[triesVariable] == "1" {
		n.setEnvironment(environment{triesVariable: "0"})
		n.slot, trial = slot(variables[trialVariable]), " keelson.trial="+variables[limitVariable]
	}
	root := n.ReadFile(slotsDir + string(n.slot))
	description, _, _ := strings.Cut(root, "\n")
	var booted upgrade.Release
	if json.Unmarshal([]byte(description), &booted) != nil || !strings.HasPrefix(root, string(rootOf(booted))) {
		n.Fatalf("slot %s was chosen, and contains no whole system", n.slot)
	}
	n.boots++
	n.must(os.RemoveAll(n.Path("/run")))
	n.WriteFile(upgrade.ReleaseFile, description)
	n.WriteFile("/proc/cmdline", "ro keelson.slot="+string(n.slot)+trial+"\n")
	n.WriteFile("/proc/sys/kernel/random/boot_id", fmt.Sprintln("boot", n.boots))
	n.startPlugin()
	return n
}

// startPlugin plays the host: it applies the component whenever that has drifted.
func (n *node) startPlugin() {
	next := plugintest.New(n.T, newPlugin(n.exchange))
	next.Device, next.Board = n.Device.Device, n.Board
	n.Device = next
	n.Describe(n.settings)
	n.Writes()
	ctx, cut := context.WithCancel(n.T.Context())
	work, host, stopped := n.Component("upgrade"), n.Host(), make(chan struct{})
	n.power, n.cut, n.off = ctx, cut, func() { cut(); <-stopped }
	n.Cleanup(n.off)
	go func() {
		defer close(stopped)
		for due := true; ctx.Err() == nil; time.Sleep(poll) {
			if due {
				_ = work.Apply(ctx, host) // the status says what came of it
			}
			status, _ := work.Check(ctx, host)
			due = status.Drifted
		}
	}()
}

// keelson runs "keelson upgrade". Device.Run would trip over the files that the work changes.
func (n *node) keelson(args ...string) (string, error) {
	var out strings.Builder
	err := n.invoke(n.T.Context(), "", sdk.Invocation{
		Args: args, Dir: "/media", Stdin: strings.NewReader(""), Stdout: &out, Stderr: &out,
	})
	return out.String(), err
}

func (n *node) invoke(ctx context.Context, _ string, call sdk.Invocation) error {
	return n.Component("upgrade").Commands[0].Run(ctx, n.Host(), call)
}

func (n *node) agent() upgrade.Client { return upgrade.Client{Invoke: n.invoke} }

func (n *node) start(request upgrade.Request) upgrade.Status {
	n.Helper()
	status, err := n.agent().Start(n.T.Context(), request)
	n.must(err)
	return status
}

func (n *node) status() upgrade.Status {
	n.Helper()
	status, err := n.agent().Status(n.T.Context())
	n.must(err)
	return status
}

func (n *node) eventually(what string, holds func() bool) {
	n.Helper()
	for began := time.Now(); !holds(); time.Sleep(poll) {
		if time.Since(began) > waitLimit {
			n.Fatalf("waited for %s; the status is %s", what, n.status())
		}
	}
}

// await wants a phase whose reason has this text.
func (n *node) await(phase upgrade.Phase, reason string) (status upgrade.Status) {
	n.Helper()
	n.eventually(fmt.Sprintf("%s, because %q", phase, reason), func() bool {
		status = n.status()
		if status.Phase.Failed() && (status.Phase != phase || !strings.Contains(status.Reason, reason)) {
			n.Fatalf("want %s, because %q; got %s", phase, reason, status)
		}
		return status.Phase == phase && strings.Contains(status.Reason, reason)
	})
	return status
}

// awaitWrite returns what the plugin has done through the host, up to a deed with this beginning.
func (n *node) awaitWrite(prefix string) string {
	n.Helper()
	var deeds string
	n.eventually(prefix, func() bool {
		for _, write := range n.Writes() {
			if !strings.HasPrefix(write, "put state") {
				deeds += "\n" + write
			}
		}
		return strings.Contains(deeds, "\n"+prefix)
	})
	return strings.TrimSpace(deeds)
}

func (n *node) reboot() {
	n.Helper()
	n.awaitWrite("reboot")
	n.boot()
}

// upgradeTo takes a release all the way to its commit.
func (n *node) upgradeTo(request upgrade.Request) {
	n.Helper()
	n.start(request)
	n.reboot()
	n.await(upgrade.Committed, "")
}

func (n *node) outputs() map[string]string {
	n.Helper()
	status, err := n.Component(sdk.Slot).Check(n.T.Context(), n.Host())
	if n.must(err); !status.Ready {
		n.Fatalf("the slot blocks the boot: %+v", status)
	}
	return status.Outputs
}

func (n *node) wantBootOrder(committed string) {
	n.Helper()
	n.eventually("slot "+committed+" alone to be in the boot order", func() bool {
		variables := n.environment()
		return variables[slotVariable] == committed && variables[trialVariable] == "" && variables["others"] == "stay"
	})
}

func release(version string) upgrade.Release {
	return upgrade.Release{
		Board: "gateway", Version: version, Arch: "arm64", Kubernetes: "1.33.4",
		Images: []string{"app:" + version, "pause:3"},
	}
}

// rootOf is the same for the same release, and too noisy to shrink below a head's size.
func rootOf(r upgrade.Release) []byte {
	description, _ := json.Marshal(r)
	return append(append(description, '\n'), noise()...)
}

var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 2*artifact.MaxHead)
	_, _ = seeded.NewChaCha8([32]byte{1}).Read(data) // it never fails
	return data
})

func (n *node) pack(r upgrade.Release, edits ...func(*artifact.Recipe)) []byte {
	recipe := artifact.Recipe{
		Release: r, Root: bytes.NewReader(rootOf(r)), Keys: []ed25519.PrivateKey{n.key}, Scratch: n.TempDir(),
	}
	for _, edit := range edits {
		edit(&recipe)
	}
	var file bytes.Buffer
	n.must(recipe.Write(&file))
	return file.Bytes()
}

func (n *node) serve(version string, handler http.HandlerFunc) upgrade.Request {
	path := "/" + rand.Text()
	n.files.Store(path, handler)
	return upgrade.Request{Version: version, URL: n.server.URL + path}
}

func content(file []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file))
	}
}

func (n *node) offer(version string) upgrade.Request {
	return n.serve(version, content(n.pack(release(version))))
}

func (n *node) setAPI(version string) {
	n.Kube.Handle("/version", func(sdk.Request) ([]byte, error) {
		return fmt.Appendf(nil, `{"gitVersion":"v%s"}`, version), nil
	})
}

// sideBySide is t.Run with t.Parallel, for cases that wait far more than they compute.
func sideBySide[C any](t *testing.T, cases map[string]C, run func(*testing.T, C)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, c) }) })
	}
	running.Wait()
}
