// Package daemon is "keelson run". It only wires: wire.go lists the host's features, each of which lives in a
// package of its own and plugs in through package feature.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/reload"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

// InitSystem is systemd or OpenRC.
type InitSystem interface {
	sdk.Services
	Reboot(ctx context.Context) error
}

// Notifier tells the init system how the host is doing.
type Notifier interface {
	Ready()
	Status(text string)
	Stopping()
	Watchdog(ctx context.Context, alive func(context.Context) bool)
}

// Options is what the host takes from its surroundings.
type Options struct {
	// Root is the folder that stands for the device's "/".
	Root     string
	Environ  []string
	Log      hclog.Logger
	Init     InitSystem
	Notifier Notifier
	// Reloads asks for a reload with each value: SIGHUP.
	Reloads <-chan os.Signal
	// LeaseDuration is how long a silent applier is waited for. Zero is the default.
	LeaseDuration time.Duration
	// SettleTime is how long the API must stay up before a reloaded config counts as good. Zero is the default.
	SettleTime time.Duration
}

// Run is the host, until ctx ends. That disturbs no workload.
func Run(ctx context.Context, options Options) error {
	lock, err := lockRunDir(filepath.Join("/", options.Root, sdk.RunDir))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // it was never written to

	h := &host{Options: options, registry: &feature.Registry{Control: control.NewServer()}}
	defer func() {
		for _, release := range slices.Backward(h.registry.Closers) {
			release()
		}
	}()
	h.registry.Listen(func() (func(), error) { return h.registry.Control.Listen(control.Socket(h.Root)) })
	if err := h.openServices(ctx); err != nil {
		return err
	}
	if err := h.addFeatures(ctx); err != nil {
		return err
	}
	for _, listen := range h.registry.Listeners {
		stop, err := listen()
		if err != nil {
			return err
		}
		h.registry.OnClose(stop)
	}
	h.Notifier.Ready()

	var loops sync.WaitGroup
	for _, loop := range h.registry.Loops {
		loops.Go(func() { loop(ctx) })
	}
	h.config.Run(ctx)

	h.Notifier.Stopping()
	if err := h.boots.Stopping(context.WithoutCancel(ctx)); err != nil {
		h.Log.Warn("cannot record the stop", "cause", err)
	}
	h.env.Running.Scheduler.Wait()
	loops.Wait()
	return nil
}

// lockRunDir makes the private folder and takes the lock that keeps a second
// host out. The kernel releases it however this one ends.
func lockRunDir(dir string) (io.Closer, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, fmt.Errorf("make %s private; keelson runs as root: %w", dir, err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "host.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf(`keelson is already running (%s is locked): see "keelson status"`, lock.Name())
	}
	return lock, nil
}

func openState(root string) *state.Store {
	return state.Open(filepath.Join("/", root, sdk.StateDir, "state"))
}

// RecordedBoots reads the boots of the device under root, without its host.
func RecordedBoots(root string) ([]boots.Boot, error) { return boots.Recorded(openState(root).Host()) }

// RecordedConfig reads the last good config of the device under root, without its host.
func RecordedConfig(root string) (*config.Config, error) {
	return reload.PeekLastGood(openState(root).Host())
}
