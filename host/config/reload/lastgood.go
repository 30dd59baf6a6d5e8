package reload

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

const lastGoodKey = "last-good-config"

// LastGood returns the last config under which the device was ready, or [sdk.ErrNotFound].
func (m *Manager) LastGood(ctx context.Context) (*config.Config, error) {
	saved, err := m.State.Get(ctx, lastGoodKey)
	if err != nil {
		return nil, err
	}
	return config.Restore(saved)
}

// PeekLastGood is like [Manager.LastGood], for use without a running host. It changes nothing on disk.
func PeekLastGood(bucket state.Bucket) (*config.Config, error) {
	saved, err := bucket.Peek(lastGoodKey)
	if err != nil {
		return nil, err
	}
	return config.Restore(saved)
}

// SaveIfGood keeps the view's config to fall back on, if the device is ready under it.
// Only one goroutine may call it.
func (m *Manager) SaveIfGood(ctx context.Context, v *running.View, device report.Device) {
	if !device.Ready || v.Fallback != nil || v.OnProbation || v.Config == m.saved {
		return
	}
	// The older release may not be able to read the config of one on trial.
	if onTrial, err := sdk.OnTrial(ctx, m.Facts); onTrial || err != nil {
		return
	}
	m.saved = v.Config
	if err := m.State.Put(ctx, lastGoodKey, v.Config.Snapshot()); err != nil {
		m.Log.Warn("cannot keep this config to fall back on", "cause", err)
	}
}

// refusal returns why required plugins reject a config.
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
func (m *Manager) fallBack(ctx context.Context, broken *catalog.Snapshot, cause error) *running.Fallback {
	lastGood, err := m.LastGood(ctx)
	if err == nil {
		_, err = m.configure(ctx, lastGood)
	}
	if err == nil && broken != nil {
		if err = refusal(m.catalog.Snapshot(nil)); err != nil {
			_, again := m.configure(ctx, broken.Config)
			err = errors.Join(err, again)
		}
	}
	if err != nil {
		if !errors.Is(err, sdk.ErrNotFound) {
			m.Log.Error("the last good config cannot run either", "cause", err)
		}
		return nil
	}
	const warning = `THE CONFIG IS BROKEN, and the last good one runs instead; fix it and run "keelson reload": `
	fallback := &running.Fallback{Warning: warning + cause.Error()}
	if broken != nil {
		fallback.Missing = slices.DeleteFunc(report.Graph(broken.Graph), func(c report.Component) bool {
			return !c.Required || broken.Plugins[c.Plugin].Fault == "" || lastGood.Plugins[c.Plugin].Enabled
		})
	}
	return fallback
}
