package memhost

import (
	"context"
	"slices"

	"keelson.dev/keelson/sdk"
)

// Runtime implements [sdk.Containers]. It answers, and runs nothing until told.
type Runtime struct {
	core    *core
	version string
	running []sdk.Container
}

// SetVersion sets containerd's version.
func (r *Runtime) SetVersion(version string) {
	defer r.core.lock()()
	r.version = version
}

// SetRunning replaces the containers that run.
func (r *Runtime) SetRunning(containers ...sdk.Container) {
	defer r.core.lock()()
	r.running = slices.Clone(containers)
}

// Version returns containerd's version.
func (r *Runtime) Version(ctx context.Context) (string, error) {
	return read(ctx, r.core, "Runtime.Version", func() (string, error) { return r.version, nil })
}

// Running lists the containers of a namespace, or of all.
func (r *Runtime) Running(ctx context.Context, namespace string) ([]sdk.Container, error) {
	return read(ctx, r.core, "Runtime.Running", func() ([]sdk.Container, error) {
		return slices.DeleteFunc(slices.Clone(r.running), func(c sdk.Container) bool {
			return namespace != "" && c.Namespace != namespace
		}), nil
	})
}
