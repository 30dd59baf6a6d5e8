package daemon_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/durable"
)

func TestMain(m *testing.M) {
	serveFixture()
	serveSite()
	serveMotor()
	misbehave.Main()
	os.Exit(m.Run())
}

// waitLimit only bounds a failing test.
const waitLimit = 2 * time.Minute

// bare switches off the plugins that need a real node.
const bare = "cluster.engine = ''\nplugins.node.enabled = false\nplugins.manifests.enabled = false\n"

// device is the whole host, with real plugin processes, under a temporary root.
// Its init system is a stand-in; the end-to-end tests use the real ones.
type device struct {
	*testing.T
	root     string
	reloads  chan os.Signal
	log      lockedText
	boots    int
	halt     func()
	notifier daemon.Notifier
	// settleTime is the host's own if it is zero.
	settleTime time.Duration
}

func newDevice(t *testing.T, installed map[string]misbehave.Behaviour, tables string) *device {
	t.Helper()
	t.Parallel()
	return newSerialDevice(t, installed, tables)
}

func newSerialDevice(t *testing.T, installed map[string]misbehave.Behaviour, tables string) *device {
	t.Helper()
	d := &device{T: t, root: misbehave.RunDir(t), reloads: make(chan os.Signal), halt: func() {}, notifier: silence{}}
	d.must(os.MkdirAll(d.path(catalog.PluginDir), 0o755))
	for name, behaviour := range installed {
		misbehave.Install(t, d.path(catalog.PluginDir), name, behaviour)
	}
	d.configure(tables)
	t.Cleanup(func() {
		if d.halt(); t.Failed() {
			t.Logf("the host's log:\n%.20000s", d.log.String())
		}
	})
	return d
}

func (d *device) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *device) path(path string) string { return filepath.Join(d.root, path) }

func (d *device) write(path, content string) {
	d.must(durable.WriteFile(d.path(path), []byte(content), 0o644))
}

func (d *device) configure(tables string) { d.write(config.BoardFile, bare+tables) }

func (d *device) options() daemon.Options {
	return daemon.Options{
		Root: d.root, Log: hclog.New(&hclog.LoggerOptions{Output: &d.log}), Reloads: d.reloads,
		Init: fakeInit{memhost.New(d.root).Services, d.root}, Notifier: d.notifier, LeaseDuration: 3 * time.Second,
		SettleTime: d.settleTime,
	}
}

// boot starts the host in a new boot, ending the one before.
func (d *device) boot() {
	d.halt()
	d.boots++
	d.write("/proc/sys/kernel/random/boot_id", fmt.Sprintln("boot", d.boots))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- daemon.Run(ctx, d.options()) }()
	d.halt = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			d.Errorf("the host: %v", err)
		}
	})
}

func (d *device) keelson(args ...string) (output string, exit int) {
	var out lockedText
	app := cli.App{Root: d.root, Stdin: strings.NewReader("some input"), Stdout: &out, Stderr: &out}
	ctx, cancel := context.WithTimeout(d.Context(), waitLimit)
	defer cancel()
	exit = app.Run(ctx, args)
	return strings.ReplaceAll(out.String(), d.root, ""), exit
}

// expect runs a command, which must exit so and print all these.
func (d *device) expect(command string, wantExit int, wants ...string) string {
	d.Helper()
	output, exit := d.keelson(strings.Fields(command)...)
	if exit != wantExit || slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(output, want) }) {
		d.Fatalf("keelson %s: exit %d with\n%s\nwant exit %d with %q", command, exit, output, wantExit, wants)
	}
	return output
}

func (d *device) eventually(what string, holds func() bool) {
	d.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			output, _ := d.keelson("status")
			d.Fatalf("gave up waiting until %s:\n%s", what, output)
		}
	}
}

func (d *device) eventuallySays(command string, wants ...string) {
	d.Helper()
	d.eventually(fmt.Sprintf("keelson %s says %q", command, wants), func() bool {
		output, _ := d.keelson(strings.Fields(command)...)
		return !slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(output, want) })
	})
}

func (d *device) status() (status report.Device) {
	d.Helper()
	d.must(json.Unmarshal([]byte(d.expect("status --json", 0)), &status))
	return status
}

func (d *device) plugin(name string) report.Plugin {
	d.Helper()
	all := d.status().Plugins
	return all[slices.IndexFunc(all, func(p report.Plugin) bool { return p.Name == name })]
}

// applies counts a component's Applies in all boots.
func (d *device) applies(name string) int {
	return strings.Count(d.log.String(), "  "+name+": applying\n")
}

type fakeInit struct {
	sdk.Services
	root string
}

func (i fakeInit) Reboot(context.Context) error {
	if _, err := os.Stat(i.root + "/no-reboot"); err == nil {
		return errors.New("the init system refuses")
	}
	return nil
}

// Status has a service crash while /crashes exists.
func (i fakeInit) Status(ctx context.Context, name string) (sdk.ServiceStatus, error) {
	if _, err := os.Stat(i.root + "/crashes"); err == nil {
		return sdk.ServiceStatus{State: "auto-restart"}, nil
	}
	return i.Services.Status(ctx, name)
}

type silence struct{}

func (silence) Ready()                                               {}
func (silence) Status(string)                                        {}
func (silence) Stopping()                                            {}
func (silence) Watchdog(context.Context, func(context.Context) bool) {}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
