// Package feature is how a part of the host plugs into "keelson run".
//
// A feature is a struct in a package of its own. Its exported fields are what it needs, and its Register
// method adds its background loops, control handlers and status warnings to the [Registry]. Package daemon
// fills in the fields and calls Register.
package feature

import (
	"context"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

// FieldManager is the name under which the host itself writes to the Kubernetes API.
const FieldManager = "keelson"

// Env is what most features need to know of the device.
type Env struct {
	// Root is the folder that stands for the device's "/".
	Root   string
	BootID string
	Log    hclog.Logger
	// State is the host's own durable state.
	State   state.Bucket
	Running *running.State
	Facts   sdk.Facts
}

// Path returns where a device path is under Root.
func (e Env) Path(path string) string { return filepath.Join("/", e.Root, path) }

// OSImage describes the running image. It is empty for an image that does not describe itself.
func (e Env) OSImage() upgrade.Release {
	image, _ := upgrade.ReadRelease(e.Path(upgrade.ReleaseFile))
	return image
}

// Registry collects what the features add to the host. It is filled before the host starts, and only read
// afterwards. Functions of one kind are called in the order in which they were added.
type Registry struct {
	// Control serves the operator's commands.
	Control *control.Server
	// Listeners each open a socket before the host tells the init system that it is ready.
	Listeners []func() (stop func(), err error)
	// Loops each run in a goroutine until their context ends.
	Loops []func(context.Context)
	// Warnings are shown by "keelson status". They must not block.
	Warnings []func() []string
	// Absent name the components to leave out of the graph, each with the reason.
	Absent []func() map[string]string
	// Plans edit a view, above all its tasks, before it is published. They run in the [running.Queue].
	Plans []func(ctx context.Context, next *running.View)
	// Published are called in the queue once a view has replaced the old one.
	Published []func(old, next *running.View)
	// Closers are called, last first, when all loops and tasks have ended.
	Closers []func()
}

// Listen adds a socket. The host does not start if it cannot be opened.
func (r *Registry) Listen(open func() (stop func(), err error)) {
	r.Listeners = append(r.Listeners, open)
}

// Go adds a background loop.
func (r *Registry) Go(loop func(context.Context)) { r.Loops = append(r.Loops, loop) }

// Warn adds a source of warnings.
func (r *Registry) Warn(warnings func() []string) { r.Warnings = append(r.Warnings, warnings) }

// Plan adds a function that edits each view before it is published.
func (r *Registry) Plan(plan func(context.Context, *running.View)) { r.Plans = append(r.Plans, plan) }

// OnClose adds a function to call when the host ends.
func (r *Registry) OnClose(release func()) { r.Closers = append(r.Closers, release) }
