package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	takenFile = config.DeviceDir + "/site.toml"
	// takenKey lists the drop-ins that were taken. A stick that stays in must
	// not bring back one that was set aside, as after leaving a cluster.
	takenKey = "taken-drop-ins"
	// mediaPatience is for a stick to appear at the first boot, before the node names itself.
	mediaPatience = 10 * time.Second
	mediaPeriod   = time.Second
)

// courier brings the device its drop-in from a labelled volume.
type courier struct {
	*daemon
	// seen is the label and the block devices of the last look.
	seen    string
	trouble atomic.Pointer[string]
}

func (c *courier) warnings() []string {
	if trouble := c.trouble.Load(); trouble != nil {
		return []string{*trouble}
	}
	return nil
}

// atBoot returns the config to boot with.
func (c *courier) atBoot(ctx context.Context, cfg *config.Config) *config.Config {
	if !c.wanted(ctx, cfg) {
		return cfg
	}
	file, err := c.reader(cfg).Read(ctx)
	for began := time.Now(); errors.Is(err, media.ErrAbsent) && len(c.boots.All()) <= 1 && time.Since(began) < mediaPatience; {
		time.Sleep(mediaPeriod)
		file, err = c.reader(cfg).Read(ctx)
	}
	if err == nil {
		cfg, err = c.take(ctx, cfg, file)
	}
	c.report(err)
	return cfg
}

// follow looks again whenever a block device comes or goes.
func (c *courier) follow(ctx context.Context) (again time.Duration, _ error) {
	v, err := c.current(ctx)
	if err != nil || v.Config.DropInLabel == "" {
		return 0, nil //nolint:nilerr // the next view wakes it
	}
	reader := c.reader(v.Config)
	if now := reader.Label + reader.Attached(); now != c.seen {
		c.seen = now
		c.report(c.takeAndReload(ctx, v.Config))
	}
	return mediaPeriod, nil
}

func (c *courier) takeAndReload(ctx context.Context, running *config.Config) error {
	if !c.wanted(ctx, running) {
		return nil
	}
	file, err := c.reader(running).Read(ctx)
	if err != nil {
		return err
	}
	_, err = inLoop(ctx, c.loop, func(ctx context.Context) ([]string, error) {
		onDisk, err := c.loop.loadConfig()
		if err != nil {
			return nil, err
		}
		if next, err := c.take(ctx, onDisk, file); next == onDisk {
			return nil, err
		}
		return c.loop.reload(ctx)
	})
	return err
}

func (c *courier) reader(cfg *config.Config) media.Reader {
	return media.Reader{Root: c.Root, Label: cfg.DropInLabel}
}

// wanted keeps a stick from changing a device that has been ready under a
// drop-in of its own. One that never worked, as when it had expired, is replaced.
func (c *courier) wanted(ctx context.Context, cfg *config.Config) bool {
	if cfg.DropInLabel == "" {
		return false
	}
	lastGood, err := c.lastGood(ctx)
	if err != nil {
		return errors.Is(err, sdk.ErrNotFound)
	}
	return !lastGood.RestsOn(c.path(config.DeviceDir))
}

// take installs the file if a key in the image has signed it, and returns the config that is on disk afterwards.
func (c *courier) take(ctx context.Context, cfg *config.Config, file media.File) (*config.Config, error) {
	asSaved := sdk.Fingerprint(file.Content)
	taken, err := state.Load[[]string](ctx, c.state.Host(), takenKey)
	if err != nil || slices.Contains(taken, asSaved) {
		return cfg, err
	}
	signed, err := file.VerifyIn(c.path(upgrade.KeysDir))
	if err != nil {
		return cfg, err
	}
	// Saving a file in another way does not make it a new one.
	asSigned := sdk.Fingerprint(signed)
	if slices.Contains(taken, asSigned) {
		return cfg, nil
	}
	next, err := cfg.With(c.path(takenFile), file.Content)
	if err == nil {
		err = c.loop.faultsBetween(ctx, cfg, next)
	}
	if err != nil {
		return cfg, fmt.Errorf("%s is refused: %w", file.Source, err)
	}
	if err := durable.WriteFile(c.path(takenFile), file.Content, 0o600); err != nil {
		return cfg, err
	}
	c.Log.Info("took a drop-in", "from", file.Source)
	return next, state.Save(ctx, c.state.Host(), takenKey, append(taken, asSaved, asSigned))
}

func (c *courier) report(err error) {
	if c.trouble.Store(nil); err != nil && !errors.Is(err, media.ErrAbsent) {
		trouble := "cannot take a drop-in: " + err.Error()
		c.Log.Warn(trouble)
		c.trouble.Store(&trouble)
	}
}
