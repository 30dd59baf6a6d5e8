// Package realhost runs the whole host in a test's process, with real plugin
// processes, on a device whose "/" is a temporary folder. Only the init system
// is a stand-in, and there is no containerd.
package realhost

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/durable"
)

// BootID is the ID of the device's only boot.
const BootID = "boot-1"

// Device is a device that runs until the test ends, once it is booted.
type Device struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// Services is the init system.
	Services *memhost.Services

	t *testing.T
}

// New returns a device with no files, which has not booted.
func New(t *testing.T) *Device {
	t.Helper()
	root, err := os.MkdirTemp("/tmp", "keelson") // the path of t.TempDir is too long for sockets
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	return &Device{Root: root, Services: memhost.New(root).Services, t: t}
}

// WriteFile puts a file on the device, making folders as needed.
func (d *Device) WriteFile(path, content string) { d.write(path, []byte(content), 0o644) }

// Install copies an executable into the plugin folder.
func (d *Device) Install(name, executable string) {
	d.t.Helper()
	content, err := os.ReadFile(executable)
	if err != nil {
		d.t.Fatal(err)
	}
	d.write("/usr/libexec/keelson/plugins/"+name, content, 0o755)
}

func (d *Device) write(path string, content []byte, mode os.FileMode) {
	d.t.Helper()
	if err := durable.WriteFile(filepath.Join(d.Root, path), content, mode); err != nil {
		d.t.Fatal(err)
	}
}

// Boot starts the host, with these tables in the board's config and none of Keelson's own plugins.
func (d *Device) Boot(tables string) {
	const bare = "cluster.engine = ''\nplugins.node.enabled = false\nplugins.manifests.enabled = false\n"
	d.WriteFile("/etc/keelson/config.toml", bare+tables)
	d.WriteFile("/proc/sys/kernel/random/boot_id", BootID+"\n")
	options := daemon.Options{
		Root: d.Root, Log: hclog.New(&hclog.LoggerOptions{Output: d.t.Output()}),
		Init: initSystem{d.Services}, Notifier: noNotifier{},
	}
	ended := make(chan error, 1)
	go func() { ended <- daemon.Run(d.t.Context(), options) }()
	d.t.Cleanup(func() {
		if err := <-ended; err != nil {
			d.t.Errorf("the host: %v", err)
		}
	})
}

// Keelson runs a command of the operator's, and returns all that it printed and its exit code.
func (d *Device) Keelson(args ...string) (output string, code int) {
	ctx, cancel := context.WithTimeout(d.t.Context(), time.Minute) // this only bounds a failing test
	defer cancel()
	var stdout, stderr strings.Builder
	app := cli.App{Root: d.Root, Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr}
	code = app.Run(ctx, args)
	return stdout.String() + stderr.String(), code
}

// Wait fails the test unless the component becomes ready.
func (d *Device) Wait(component string) {
	d.t.Helper()
	if output, code := d.Keelson("wait", component); code != 0 {
		d.t.Fatalf("keelson wait %s: exit code %d\n%s", component, code, output)
	}
}

type initSystem struct{ sdk.Services }

func (initSystem) Reboot(context.Context) error { return nil }

type noNotifier struct{}

func (noNotifier) Ready()                                               {}
func (noNotifier) Status(string)                                        {}
func (noNotifier) Stopping()                                            {}
func (noNotifier) Watchdog(context.Context, func(context.Context) bool) {}
