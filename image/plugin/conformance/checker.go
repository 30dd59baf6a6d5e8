package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/lifecycle"
	"keelson.dev/keelson/sdk/private/wire"
)

const (
	// callLimit only keeps a run from hanging: no call may wait for readiness.
	callLimit = 2 * time.Minute
	// never leaves it to the checker to start a dead plugin again.
	never = 24 * time.Hour
)

// checker runs one plugin on one device in memory, and collects the report.
type checker struct {
	dir        workspace
	supervisor *plugins.Supervisor
	config     *config.Config
	device     *memhost.Device
	process    *plugins.Process
	stateless  bool
	components []sdk.Component
	report     Report
}

// newDevice returns a node that has registered and is Ready.
func newDevice(root string, board sdk.Board) *memhost.Device {
	device := memhost.New(root)
	device.Kube.Handle("/version", func(sdk.Request) ([]byte, error) { return []byte(`{"gitVersion": "v1.34.3"}`), nil })
	device.Programs.Handle("", standIn(root))
	node, _ := device.Facts.Node(context.Background()) // nothing is set to fail
	node.Role = board.Node.Role
	device.Facts.SetNode(node)
	device.Kube.Put(sdk.Object{
		"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": node.Name},
		"status": sdk.Object{"nodeInfo": sdk.Object{"bootID": node.BootID}},
	})
	device.Kube.MarkReady()
	return device
}

// standIn runs the program that root has, and never the workstation's own.
func standIn(root string) memhost.FakeProgram {
	return func(ctx context.Context, program sdk.Program) ([]byte, error) {
		output, err := plugins.Programs{Root: root}.Exec(ctx, program)
		if errors.Is(err, sdk.ErrNotFound) {
			file := program.Name
			if !path.IsAbs(file) {
				file = "/usr/bin/" + file
			}
			err = fmt.Errorf("%w; give --root a script that stands in for it, at %s", sdk.ErrNotFound, file)
		}
		return output, err
	}
}

// restart replaces the plugin's process, so that it remembers nothing.
func (c *checker) restart(ctx context.Context) error {
	c.process = c.supervisor.Start(c.report.Plugin, plugins.Limits{})
	return c.describe(ctx)
}

func (c *checker) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	name := c.report.Plugin
	info, err := c.process.Info(ctx)
	if err != nil {
		return err
	}
	c.stateless = info.Stateless
	table, err := c.config.Table(name, info.Schema)
	if err != nil {
		return err
	}
	setup := &sdk.Setup{Root: c.dir.root(), Config: table, Board: c.config.Board, Installed: []string{name}}
	components, err := c.process.Describe(ctx, setup)
	if err == nil {
		c.components = components
		c.device.Facts.SetComponents(components)
	}
	return err
}

// component returns the latest description of a component.
func (c *checker) component(name string) sdk.Component {
	if i := slices.IndexFunc(c.components, func(d sdk.Component) bool { return d.Name == name }); i >= 0 {
		return c.components[i]
	}
	return sdk.Component{Name: name, Apply: func(context.Context, *sdk.Host) error {
		return fmt.Errorf("the plugin no longer describes %s", name)
	}}
}

// apply does as the host does. The observer sees only the plugin's own host calls.
func (c *checker) apply(ctx context.Context, name string, observe memhost.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	component := c.component(name)
	if own := component.Apply; own != nil {
		component.Apply = func(ctx context.Context, host *sdk.Host) error {
			defer c.observe(observe)()
			return own(ctx, host)
		}
	}
	return lifecycle.Apply(ctx, component, c.device.Host(), c.device.Kube.Set(name))
}

// check is as apply is, for Check and Render.
func (c *checker) check(ctx context.Context, name string, observe memhost.Observer) (sdk.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	component := c.component(name)
	if own := component.Check; own != nil {
		component.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			defer c.observe(observe)()
			return own(ctx, host)
		}
	}
	if own := component.Render; own != nil {
		component.Render = func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			defer c.observe(observe)()
			return own(ctx, host)
		}
	}
	return lifecycle.Check(ctx, component, c.device.Host(), c.device.Kube.Set(name))
}

func (c *checker) observe(observe memhost.Observer) (stop func()) {
	c.device.Observe(observe)
	return func() { c.device.Observe(nil) }
}

func (c *checker) state() state {
	all := files(c.dir.root(), false)
	maps.Copy(all, c.device.Contents())
	return all
}

// save notes the device as it is. rewind goes back there, until the next save.
func (c *checker) save() (rewind func() error, err error) {
	saved := c.device.Clone()
	return func() error {
		c.device = saved.Clone()
		return replaceTree(c.dir.saved(), c.dir.root())
	}, replaceTree(c.dir.root(), c.dir.saved())
}

// classify tells errors that would occur on any device (Failed) from those that may occur only
// because this one is in memory (Blocked). It goes by their text, as only that crosses the wire.
func classify(call string, err error) finding {
	text := strings.Join(strings.Fields(err.Error()), " ")
	switch {
	case strings.Contains(text, syscall.EROFS.Error()):
		return Failed.because("%s wrote outside Root; give every path to host.Path: %s", call, text)
	case errors.Is(err, plugins.ErrDown), errors.Is(err, wire.ErrStuck), errors.Is(err, context.DeadlineExceeded),
		strings.Contains(text, "panic"), strings.Contains(text, "which must change nothing"):
		return Failed.because("%s: %s", call, text)
	}
	return Blocked.because("%s: %s", call, text)
}
