// Package facts answers a plugin's questions about the node, the cluster and other components.
package facts

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/watch"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootargs"
	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Facts implements [sdk.Facts]. What a call reads is noted, so that a change to it calls the reader again.
type Facts struct {
	Root, BootID string
	Running      *running.State
	Watcher      *watch.Watcher
	// Members answers Cluster, and DeviceReadiness answers Readiness.
	Members         func(context.Context) (sdk.Members, error)
	DeviceReadiness func(context.Context) (sdk.Readiness, error)
	// Rollout answers for the outputs of [wellknown.Rollouts].
	Rollout func(ctx context.Context, v *running.View, capability string) (wellknown.Rollout, error)
	// Overview answers for [wellknown.OutputOverview].
	Overview func(context.Context) wellknown.Overview
}

// Node implements [sdk.Facts].
func (f *Facts) Node(ctx context.Context) (sdk.NodeFacts, error) {
	v, err := f.Running.Current(ctx)
	if err != nil {
		return sdk.NodeFacts{}, err
	}
	outputs := f.Running.Outputs(ctx, v, sdk.Identity)
	if outputs[sdk.OutputNodeName] == "" {
		return sdk.NodeFacts{}, fmt.Errorf("the node has no name yet: a component that asks for it needs %q", sdk.Identity)
	}
	address, err := netip.ParseAddr(outputs[sdk.OutputNodeAddress])
	if err != nil {
		return sdk.NodeFacts{}, fmt.Errorf("the provider of %q published a bad address: %w", sdk.Identity, err)
	}
	return sdk.NodeFacts{
		Name: outputs[sdk.OutputNodeName], Address: address, Interface: outputs[sdk.OutputNodeInterface],
		Role: v.Config.Board.Node.Role, BootID: f.BootID,
	}, nil
}

// Cluster implements [sdk.Facts].
func (f *Facts) Cluster(ctx context.Context) (sdk.Members, error) { return f.Members(ctx) }

// Readiness implements [sdk.Facts].
func (f *Facts) Readiness(ctx context.Context) (sdk.Readiness, error) { return f.DeviceReadiness(ctx) }

// Contributions implements [sdk.Facts].
func (f *Facts) Contributions(ctx context.Context, capability string) (json.RawMessage, error) {
	v, err := f.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	return v.Graph.Contributions(capability), nil
}

// Output implements [sdk.Facts].
func (f *Facts) Output(ctx context.Context, from, key string) (string, error) {
	v, err := f.Running.Current(ctx)
	if err != nil {
		return "", err
	}
	if from == wellknown.Rollouts {
		rollout, err := f.Rollout(ctx, v, key)
		text, _ := json.Marshal(rollout) // it has only plain fields
		return string(text), err
	}
	if from == wellknown.Device && key == wellknown.OutputOverview {
		text, err := json.Marshal(f.Overview(ctx))
		return string(text), err
	}
	if node := v.Graph.Node(key); from == wellknown.Faults && node != nil && node.NotApplicable == "" {
		return node.Fault, nil
	}
	if value, published := f.Running.Outputs(ctx, v, from)[key]; published {
		return value, nil
	}
	if from == sdk.Slot && key == sdk.OutputOnTrial && f.uncommitted(ctx) {
		return "true", nil
	}
	err = fmt.Errorf("%s has published no output %q: a component that reads it needs %q", from, key, from)
	return "", errkind.Mark(err, sdk.ErrNotFound)
}

// uncommitted detects a trial without the slots' plugin, which may be what is broken in the release on trial.
func (f *Facts) uncommitted(ctx context.Context) bool {
	arguments, _ := bootargs.Read(f.Root) // without any, no trial has begun
	beginsTrial := func(word string) bool { return strings.HasPrefix(word, "keelson.trial=") }
	if !slices.ContainsFunc(arguments, beginsTrial) {
		return false
	}
	_ = f.Watcher.Paths(ctx, sdk.CommittedFile) // a plugin that commits also publishes its output
	_, err := os.Stat(filepath.Join("/", f.Root, sdk.CommittedFile))
	return err != nil
}
