// Package watch wakes a Check when files, the network, the mounts, the devices or the clock change.
package watch

import (
	"context"
	"errors"
	"path/filepath"

	"keelson.dev/keelson/host/scheduler/reads"
)

// Watcher implements sdk.Watcher. It costs nothing while nothing changes.
type Watcher struct {
	root    string
	files   *files
	network *signal
	mounts  *signal
	devices *signal
	clock   *signal
}

// New returns a watcher of the device whose "/" is root.
func New(root string) (*Watcher, error) {
	files, err := newFiles()
	if err != nil {
		return nil, err
	}
	return &Watcher{
		root: root, files: files,
		network: networkSignal(), mounts: mountSignal(), devices: deviceSignal(), clock: clockSignal(),
	}, nil
}

// Paths notes device paths as read.
func (w *Watcher) Paths(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		err := reads.Note(ctx, func(wake func()) (func(), error) {
			return w.files.subscribe(filepath.Join("/", w.root, path), wake)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Network notes links, addresses and routes as read.
func (w *Watcher) Network(ctx context.Context) error { return w.network.note(ctx, anyTopic) }

// Mounts notes the mount table as read.
func (w *Watcher) Mounts(ctx context.Context) error { return w.mounts.note(ctx, anyTopic) }

// Devices notes the devices of a kernel subsystem as read.
func (w *Watcher) Devices(ctx context.Context, subsystem string) error {
	return w.devices.note(ctx, subsystem)
}

// OnClockJump calls jumped each time the wall clock is set, until the watcher is closed.
func (w *Watcher) OnClockJump(jumped func()) error {
	_, err := w.clock.subscribe(anyTopic, jumped)
	return err
}

// Close ends all watches.
func (w *Watcher) Close() error {
	return errors.Join(w.files.close(), w.network.close(), w.mounts.close(), w.devices.close(), w.clock.close())
}
