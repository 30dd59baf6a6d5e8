package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
)

const lastGoodKey = "last-good-config"

// fallback says that the last good config runs in place of a broken one.
type fallback struct {
	warning string
	// missing stands for the required plugins that only the broken config has.
	// They keep the device from being ready, as they would have.
	missing []report.Component
	// failed means that the broken config was tried, and a required component failed under it.
	failed bool
}

// refusal returns why required plugins would not have a config.
func refusal(snapshot *catalog.Snapshot) error {
	var refusals []error
	for _, node := range snapshot.Graph.Nodes {
		if snapshot.Plugins[node.Plugin].Refused && !node.BestEffort {
			refusals = append(refusals, node.Err())
		}
	}
	return errors.Join(refusals...)
}

// fallBack configures the last good config, if that does better than the broken
// one. A broken config that did not even load has no snapshot.
func (l *loop) fallBack(ctx context.Context, broken *catalog.Snapshot, cause error) *fallback {
	lastGood, err := l.configureLastGood(ctx)
	if err == nil && broken != nil {
		if err = refusal(l.catalog.Snapshot(nil)); err != nil {
			_, again := l.configure(ctx, broken.Config)
			err = errors.Join(err, again)
		}
	}
	if err != nil {
		if !errors.Is(err, sdk.ErrNotFound) {
			l.Log.Error("the last good config cannot run either", "cause", err)
		}
		return nil
	}
	f := &fallback{warning: fmt.Sprintf(`THE CONFIG IS BROKEN, and the last good one runs instead; fix it and run "keelson reload": %v`, cause)}
	if broken != nil {
		f.missing = slices.DeleteFunc(report.Graph(broken.Graph), func(c report.Component) bool {
			return !c.Required || broken.Plugins[c.Plugin].Fault == "" || lastGood.Plugins[c.Plugin].Enabled
		})
	}
	return f
}

func (d *daemon) lastGood(ctx context.Context) (*config.Config, error) {
	saved, err := d.state.Host().Get(ctx, lastGoodKey)
	if err != nil {
		return nil, err
	}
	return config.Restore(saved)
}

func (l *loop) configureLastGood(ctx context.Context) (*config.Config, error) {
	lastGood, err := l.lastGood(ctx)
	if err == nil {
		_, err = l.configure(ctx, lastGood)
	}
	return lastGood, err
}

// saveLastGood keeps a config under which the device has been ready.
func (d *daemon) saveLastGood(ctx context.Context, cfg *config.Config) {
	if err := d.state.Host().Put(ctx, lastGoodKey, cfg.Snapshot()); err != nil {
		d.Log.Warn("cannot keep this config to fall back on", "cause", err)
	}
}
