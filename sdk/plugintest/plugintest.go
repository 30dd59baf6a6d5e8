// Package plugintest runs a plugin over the real wire, in the test's own
// process, against a device in memory. It needs no root and takes milliseconds.
//
//	func TestComesUp(t *testing.T) {
//		device := plugintest.Start(t, plugin, `replicas = 2`)
//		device.Converge("my-component")
//	}
//
// A method fails the test if the plugin returns an error; its Try twin returns
// the error instead. Package [memhost] has the setters that arrange the device
// and the log of what changed.
//
// Describe, Check and Render must change nothing, and fail if they do.
package plugintest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/wire"
	"keelson.dev/keelson/sdk/private/wire/loopback"
)

// T is the part of a *testing.T that this package uses.
type T interface {
	// Helper marks the caller as a test helper.
	Helper()
	// Context ends when the test does.
	Context() context.Context
	// TempDir returns a new folder, which becomes the device's Root.
	TempDir() string
	// Cleanup registers a function to run when the test ends.
	Cleanup(func())
	// Logf is given the plugin's log.
	Logf(format string, args ...any)
	// Fatalf fails the test and ends it.
	Fatalf(format string, args ...any)
}

// grace is how long a cancelled call has to return, as on a device.
const grace = 10 * time.Second

// Device is a device in memory with one plugin on it.
type Device struct {
	*memhost.Device
	// Info is how the plugin introduced itself.
	Info sdk.Info
	// Board is given to the next Describe.
	Board sdk.Board
	// Installed names the plugins that the next Describe is told of.
	Installed []string
	// Context is given to every call. Replace it to test cancellation.
	Context context.Context

	t          T
	client     *wire.Client
	log        *testLog
	setup      *sdk.Setup
	components []sdk.Component
	// begun and ended count the calls to the plugin's components.
	begun, ended atomic.Int64
	// lastChecks has, by component, a [lastCheck].
	lastChecks sync.Map
}

// Start is [New] and then [Device.Describe].
func Start(t T, plugin sdk.Plugin, config string) *Device {
	t.Helper()
	device := New(t, plugin)
	device.Describe(config)
	return device
}

// New connects a plugin to a fresh device, and leaves it undescribed so that
// the test can put files and a board in place first.
func New(t T, plugin sdk.Plugin) *Device {
	t.Helper()
	d := &Device{
		Device: memhost.New(t.TempDir()), Board: memhost.DefaultBoard(), Context: t.Context(),
		t: t, log: newTestLog(t), setup: &sdk.Setup{},
	}
	client, disconnect, err := loopback.Connect(plugin, d.log.logger(), grace)
	d.must("connect to the plugin", err)
	t.Cleanup(disconnect)
	d.client = client
	d.Info, err = client.Info(d.Context)
	d.must("Info", err)
	d.Installed = []string{d.Info.Name}
	return d
}

// Describe configures the plugin with what would stand under [plugins.NAME],
// as TOML, and returns its components.
func (d *Device) Describe(config string) []sdk.Component {
	d.t.Helper()
	components, err := d.TryDescribe(config)
	d.must("Describe", err)
	return components
}

// TryDescribe is Describe for a config that may be refused; see [sdk.Problems].
// A refusal leaves the last description in force.
func (d *Device) TryDescribe(config string) (components []sdk.Component, err error) {
	d.t.Helper()
	table := map[string]any{}
	d.must("read the test's config", toml.Unmarshal([]byte(config), &table))
	d.setup = &sdk.Setup{Root: d.Root, Board: d.Board, Installed: d.Installed}
	d.setup.Config, err = json.Marshal(table)
	d.must("write the test's config as JSON", err)
	var description wire.Description
	d.readOnly("Describe", func() { description, err = d.client.Describe(d.Context, d.setup) })
	if err == nil {
		components, err = description.Components(d.route)
	}
	if err == nil {
		d.components = components
		d.Facts.SetComponents(components)
	}
	return components, err
}

// DescribeWatched returns the paths that the last Describe gave to [sdk.Setup.Watch].
func (d *Device) DescribeWatched() []string { return d.setup.Watched() }

// Component returns a described component. Its functions call over the wire. Its
// Check and Render return an error if they change a file.
func (d *Device) Component(name string) sdk.Component {
	d.t.Helper()
	component := d.described(name)
	component.Check = mustNotWrite(d, "Check of "+name, component.Check)
	component.Render = mustNotWrite(d, "Render of "+name, component.Render)
	return component
}

func (d *Device) described(name string) sdk.Component {
	d.t.Helper()
	names := d.Names()
	index := slices.Index(names, name)
	if index < 0 {
		d.t.Fatalf("plugin %s has described no component %q, only [%s]", d.Info.Name, name, strings.Join(names, ", "))
	}
	return d.components[index]
}

// Names lists the described components, in the plugin's order.
func (d *Device) Names() []string {
	var names []string
	for _, component := range d.components {
		names = append(names, component.Name)
	}
	return names
}

// Path returns where a device path is found under Root.
func (d *Device) Path(path string) string { return filepath.Join(d.Root, path) }

// WriteFile puts a file on the device, making folders as needed.
func (d *Device) WriteFile(path, content string) {
	d.t.Helper()
	d.must("write "+path, durable.WriteFile(d.Path(path), []byte(content), 0o644))
}

// ReadFile returns a file of the device.
func (d *Device) ReadFile(path string) string {
	d.t.Helper()
	content, err := os.ReadFile(d.Path(path))
	d.must("read "+path, err)
	return string(content)
}

// Log returns all that the plugin has logged. It goes to the test's log too.
func (d *Device) Log() string { return d.log.String() }

func (d *Device) must(action string, err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("%s: %v", action, err)
	}
}
