// Package daemon is "keelson run": it joins config, plugins, the scheduler and
// the host's services, and answers on the control socket.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/images"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/host/services/watch"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
	"keelson.dev/keelson/sdk/private/wire/trim"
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

type daemon struct {
	Options
	memory trim.Trimmer
	began  time.Time
	bootID string

	headStart headStart
	state     *state.Store
	boots     *boots.Log
	watcher   *watch.Watcher
	kube      *kube.Client
	cluster   *cluster.Coordinator
	downtime  *disruption.Keeper
	silences  disruption.Silences
	baselines baselines
	courier   *courier
	scheduler *scheduler.Scheduler
	// pluginHealth tells Checks that their plugin went down or came back.
	pluginHealth reads.Topics[string]

	// view is what runs, and viewChanges tells those who read it of a new one.
	view        atomic.Pointer[view]
	viewChanges reads.Topics[struct{}]
	// verdicts tells those who read the device's readiness that it has changed.
	verdicts reads.Topics[struct{}]
	// publishing keeps a report from pairing a new view with the old tasks.
	publishing sync.RWMutex
	loop       *loop
}

// Run is the host, until ctx ends. That disturbs no workload.
func Run(ctx context.Context, options Options) error {
	d := &daemon{Options: options, began: time.Now(), scheduler: scheduler.New(options.Log)}
	unlock, err := d.claimRunDir()
	if err != nil {
		return err
	}
	defer unlock()
	if err := d.open(ctx); err != nil {
		return err
	}
	defer d.close()
	server, engine := d.controlServer(), &engineSwitch{daemon: d}
	engine.handle(ctx, server)
	stopListening, err := server.Listen(control.Socket(d.Root))
	if err != nil {
		return err
	}
	defer stopListening()
	stopUpgrades, err := d.listenForUpgrades()
	if err != nil {
		return err
	}
	defer stopUpgrades()
	d.Notifier.Ready()

	var background sync.WaitGroup
	background.Go(func() { d.Notifier.Watchdog(ctx, d.alive) })
	background.Go(func() { d.announce(ctx) })
	background.Go(func() { d.keepBaseline(ctx) })
	background.Go(func() { d.cluster.Run(ctx) })
	background.Go(func() { cluster.Follow(ctx, d.Log, d.downtime.Recover) })
	background.Go(func() { cluster.Follow(ctx, d.Log, d.courier.follow) })
	background.Go(func() { cluster.Follow(ctx, d.Log, d.dropMisdatedPods) })
	background.Go(func() { engine.finishStop(ctx) })
	d.loop.run(ctx)

	d.Notifier.Stopping()
	if err := d.boots.Stopping(context.WithoutCancel(ctx)); err != nil {
		d.Log.Warn("cannot record the stop", "cause", err)
	}
	d.scheduler.Wait()
	background.Wait()
	return nil
}

func (d *daemon) path(path string) string { return filepath.Join("/", d.Root, path) }

// claimRunDir makes the private folder and takes the lock that keeps a second
// host out. The kernel releases it however this one ends.
func (d *daemon) claimRunDir() (unlock func(), err error) {
	dir := d.path(sdk.RunDir)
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
	return func() { _ = lock.Close() }, nil
}

func (d *daemon) open(ctx context.Context) error {
	id, err := os.ReadFile(d.path("/proc/sys/kernel/random/boot_id"))
	if err != nil {
		return fmt.Errorf("read the boot ID; /proc must be mounted: %w", err)
	}
	d.bootID = strings.TrimSpace(string(id))
	d.Log.Info("starting", "release", release.Version(), "boot", d.bootID)

	d.state = openState(d.Root)
	if d.boots, err = boots.Begin(ctx, d.state.Host(), d.bootID, cmp.Or(d.osImage().Version, release.Version())); err != nil {
		d.Log.Warn("cannot record this boot", "cause", err)
	}
	d.loadBaseline(ctx)
	if d.watcher, err = watch.New(d.Root); err != nil {
		return err
	}
	if err := d.watcher.OnClockJump(d.clockJumped); err != nil {
		d.Log.Warn("a jump of the clock will be noticed late", "cause", err)
	}
	d.view.Store(&view{fault: "keelson is asking its plugins to describe themselves"})
	d.loop, d.courier = newLoop(d), &courier{daemon: d}
	options := d.pluginOptions()
	options.Changed = d.pluginChanged
	if d.loop.catalog, err = catalog.New(d.Root, options); err != nil {
		return errors.Join(err, d.watcher.Close())
	}
	d.kube = kube.New(kube.Options{Log: d.Log.Named("kube"), Node: facts{d}.Node, Containers: containers{d}})
	d.cluster, d.downtime = d.newCoordinator(), d.newDowntime()
	return nil
}

func (d *daemon) pluginOptions() plugins.Options {
	return plugins.Options{
		Dir: d.path(catalog.PluginDir), RunDir: d.path(sdk.RunDir), Log: d.Log,
		// Only root can be asked to run nothing but root's files.
		Workstation: os.Geteuid() != 0,
	}
}

func (d *daemon) pluginChanged(name string) {
	d.pluginHealth.Changed(name)
	d.loop.pluginChanged(name)
}

// clockJumped runs every Check, since any may have read the time, as of a certificate.
func (d *daemon) clockJumped() {
	d.Log.Info("the clock was set; checking everything again")
	d.scheduler.Recheck()
}

func (d *daemon) close() {
	d.loop.catalog.Close()
	d.kube.Close()
	if store := d.view.Load().images; store != nil {
		store.Close()
	}
	_ = d.watcher.Close() // the process is ending
}

func (d *daemon) openImages(board sdk.ImagesConfig) *images.Store {
	return images.New(images.Options{
		Dir: d.path(sdk.ImagesDir), Socket: d.path(sdk.RuntimeSocket), StateDir: d.path(sdk.StateDir + "/images"),
		Snapshotter: board.Snapshotter, Pull: board.Pull, Log: d.Log.Named("images"),
	})
}
