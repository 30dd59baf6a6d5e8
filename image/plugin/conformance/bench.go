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
	// never leaves it to the bench to start a dead plugin again.
	never = 24 * time.Hour
)

// bench is one plugin on one device.
type bench struct {
	dir        workspace
	supervisor *plugins.Supervisor
	config     *config.Config
	device     *memhost.Device
	process    *plugins.Process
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
func (b *bench) restart(ctx context.Context) error {
	b.process = b.supervisor.Start(b.report.Plugin, plugins.Limits{})
	return b.describe(ctx)
}

func (b *bench) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	name := b.report.Plugin
	info, err := b.process.Info(ctx)
	if err != nil {
		return err
	}
	table, err := b.config.Table(name, info.Schema)
	if err != nil {
		return err
	}
	setup := &sdk.Setup{Root: b.dir.root(), Config: table, Board: b.config.Board, Installed: []string{name}}
	components, err := b.process.Describe(ctx, setup)
	if err == nil {
		b.components = components
		b.device.Facts.SetComponents(components)
	}
	return err
}

// component returns the latest description of a component.
func (b *bench) component(name string) sdk.Component {
	if i := slices.IndexFunc(b.components, func(c sdk.Component) bool { return c.Name == name }); i >= 0 {
		return b.components[i]
	}
	return sdk.Component{Name: name, Apply: func(context.Context, *sdk.Host) error {
		return fmt.Errorf("the plugin no longer describes %s", name)
	}}
}

// apply does as the host does. The observer sees only the plugin's own host calls.
func (b *bench) apply(ctx context.Context, name string, observe memhost.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	c := b.component(name)
	if own := c.Apply; own != nil {
		c.Apply = func(ctx context.Context, host *sdk.Host) error {
			defer b.observe(observe)()
			return own(ctx, host)
		}
	}
	return lifecycle.Apply(ctx, c, b.device.Host(), b.device.Kube.Set(name))
}

// check is as apply is, for Check and Render.
func (b *bench) check(ctx context.Context, name string, observe memhost.Observer) (sdk.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	c := b.component(name)
	if own := c.Check; own != nil {
		c.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			defer b.observe(observe)()
			return own(ctx, host)
		}
	}
	if own := c.Render; own != nil {
		c.Render = func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			defer b.observe(observe)()
			return own(ctx, host)
		}
	}
	return lifecycle.Check(ctx, c, b.device.Host(), b.device.Kube.Set(name))
}

func (b *bench) observe(observe memhost.Observer) (stop func()) {
	b.device.Observe(observe)
	return func() { b.device.Observe(nil) }
}

func (b *bench) state() state {
	all := files(b.dir.root(), false)
	maps.Copy(all, b.device.Contents())
	return all
}

// save notes the device as it is. rewind goes back there, until the next save.
func (b *bench) save() (rewind func() error, err error) {
	saved := b.device.Clone()
	return func() error {
		b.device = saved.Clone()
		return replaceTree(b.dir.saved(), b.dir.root())
	}, replaceTree(b.dir.root(), b.dir.saved())
}

// blame tells the errors that no device could excuse from those that may come
// of this one's being a pretence. Only text crosses the wire.
func blame(call string, err error) verdict {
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
