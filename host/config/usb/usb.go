// Package usb takes a site's signed drop-in from a USB stick, or any other labelled volume.
package usb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	takenFile = config.DeviceDir + "/site.toml"
	// takenKey lists the drop-ins that were taken. A USB stick that stays in must
	// not bring back one that was moved to a backup folder, as after leaving a cluster.
	takenKey = "taken-drop-ins"
	// mediaTimeout is for a USB stick to appear at the first boot, before the node names itself.
	mediaTimeout = 10 * time.Second
	mediaPeriod  = time.Second
)

// Config is the host's config on disk, and the way to change what runs.
type Config interface {
	running.Queue
	Load() (*config.Config, error)
	LastGood(ctx context.Context) (*config.Config, error)
	FaultsBetween(ctx context.Context, from, to *config.Config) error
	Reload(ctx context.Context) ([]string, error)
}

// Importer installs each signed drop-in once, on a device that has not yet been ready under one.
type Importer struct {
	feature.Env
	Config Config
	Boots  *boots.Log

	// seen is the label and the block devices of the last look.
	seen    string
	failure atomic.Pointer[string]
}

// Register adds the loop that looks for a USB stick.
func (i *Importer) Register(registry *feature.Registry) {
	registry.Follow(i.Log, i.follow)
	registry.Warn(i.warnings)
}

func (i *Importer) warnings() []string {
	if failure := i.failure.Load(); failure != nil {
		return []string{*failure}
	}
	return nil
}

// AtBoot takes a drop-in if one is there, and returns the config to boot with.
func (i *Importer) AtBoot(ctx context.Context, cfg *config.Config) *config.Config {
	if !i.wanted(ctx, cfg) {
		return cfg
	}
	file, err := i.reader(cfg).Read(ctx)
	firstBoot, deadline := len(i.Boots.All()) <= 1, time.Now().Add(mediaTimeout)
	for errors.Is(err, media.ErrAbsent) && firstBoot && time.Now().Before(deadline) {
		time.Sleep(mediaPeriod)
		file, err = i.reader(cfg).Read(ctx)
	}
	if err == nil {
		cfg, err = i.take(ctx, cfg, file)
	}
	i.report(err)
	return cfg
}

// follow looks again whenever a block device comes or goes.
func (i *Importer) follow(ctx context.Context) (again time.Duration, _ error) {
	v, err := i.Running.Current(ctx)
	if err != nil || v.Config.DropInLabel == "" {
		return 0, nil //nolint:nilerr // the next view wakes it
	}
	reader := i.reader(v.Config)
	if now := reader.Label + reader.Attached(); now != i.seen {
		i.seen = now
		i.report(i.takeAndReload(ctx, v.Config))
	}
	return mediaPeriod, nil
}

func (i *Importer) takeAndReload(ctx context.Context, cfg *config.Config) error {
	if !i.wanted(ctx, cfg) {
		return nil
	}
	file, err := i.reader(cfg).Read(ctx)
	if err != nil {
		return err
	}
	return i.Config.Do(ctx, func(ctx context.Context) error {
		onDisk, err := i.Config.Load()
		if err != nil {
			return err
		}
		if next, err := i.take(ctx, onDisk, file); next == onDisk {
			return err
		}
		_, err = i.Config.Reload(ctx)
		return err
	})
}

func (i *Importer) reader(cfg *config.Config) media.Reader {
	return media.Reader{Root: i.Root, Label: cfg.DropInLabel}
}

// wanted keeps a USB stick from changing a device that has been ready under a
// drop-in of its own. One that never worked, as when it had expired, is replaced.
func (i *Importer) wanted(ctx context.Context, cfg *config.Config) bool {
	if cfg.DropInLabel == "" {
		return false
	}
	lastGood, err := i.Config.LastGood(ctx)
	if err != nil {
		return errors.Is(err, sdk.ErrNotFound)
	}
	return !lastGood.UsesFileIn(i.Path(config.DeviceDir))
}

// take installs the file if a key in the image has signed it, and returns the config that is on disk afterwards.
func (i *Importer) take(ctx context.Context, cfg *config.Config, file media.File) (*config.Config, error) {
	asSaved := sdk.Fingerprint(file.Content)
	taken, err := state.Load[[]string](ctx, i.State, takenKey)
	if err != nil || slices.Contains(taken, asSaved) {
		return cfg, err
	}
	signed, err := file.VerifyIn(i.Path(upgrade.KeysDir))
	if err != nil {
		return cfg, err
	}
	// Saving a file in another way does not make it a new one.
	asSigned := sdk.Fingerprint(signed)
	if slices.Contains(taken, asSigned) {
		return cfg, nil
	}
	next, err := cfg.With(i.Path(takenFile), file.Content)
	if err == nil {
		err = i.Config.FaultsBetween(ctx, cfg, next)
	}
	if err != nil {
		return cfg, fmt.Errorf("%s is refused: %w", file.Source, err)
	}
	if err := durable.WriteFile(i.Path(takenFile), file.Content, 0o600); err != nil {
		return cfg, err
	}
	i.Log.Info("took a drop-in", "from", file.Source)
	return next, state.Save(ctx, i.State, takenKey, append(taken, asSaved, asSigned))
}

func (i *Importer) report(err error) {
	if i.failure.Store(nil); err != nil && !errors.Is(err, media.ErrAbsent) {
		failure := "cannot take a drop-in: " + err.Error()
		i.Log.Warn(failure)
		i.failure.Store(&failure)
	}
}
