package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/sdk"
)

// facts implements [sdk.Facts].
type facts struct{ daemon *daemon }

func (f facts) Node(ctx context.Context) (sdk.NodeFacts, error) {
	v, err := f.daemon.current(ctx)
	if err != nil {
		return sdk.NodeFacts{}, err
	}
	outputs := f.outputs(ctx, v, sdk.Identity)
	if outputs[sdk.OutputNodeName] == "" {
		return sdk.NodeFacts{}, fmt.Errorf("the node has no name yet: a component that asks for it needs %q", sdk.Identity)
	}
	address, err := netip.ParseAddr(outputs[sdk.OutputNodeAddress])
	if err != nil {
		return sdk.NodeFacts{}, fmt.Errorf("the provider of %q published a bad address: %w", sdk.Identity, err)
	}
	return sdk.NodeFacts{
		Name: outputs[sdk.OutputNodeName], Address: address, Interface: outputs[sdk.OutputNodeInterface],
		Role: v.Config.Board.Node.Role, BootID: f.daemon.bootID,
	}, nil
}

func (f facts) Cluster(ctx context.Context) (sdk.Members, error) { return f.daemon.kube.Members(ctx) }

func (f facts) Output(ctx context.Context, from, key string) (string, error) {
	v, err := f.daemon.current(ctx)
	if err != nil {
		return "", err
	}
	value, published := f.outputs(ctx, v, from)[key]
	if !published && from == sdk.Slot && key == sdk.OutputOnTrial && f.daemon.uncommitted(ctx) {
		return "true", nil
	}
	if !published {
		return "", sdk.Mark(fmt.Errorf("%s has published no output %q: a component that reads it needs %q", from, key, from), sdk.ErrNotFound)
	}
	return value, nil
}

// uncommitted speaks for the slots' plugin, which may be what is broken in a release on trial.
func (d *daemon) uncommitted(ctx context.Context) bool {
	line, _ := os.ReadFile(d.path("/proc/cmdline")) // without one, no boot loader has begun a trial
	if !slices.ContainsFunc(strings.Fields(string(line)), func(word string) bool { return strings.HasPrefix(word, "keelson.trial=") }) {
		return false
	}
	_ = d.watcher.Paths(ctx, sdk.CommittedFile) // a plugin that commits also publishes its output
	_, err := os.Stat(d.path(sdk.CommittedFile))
	return err != nil
}

// outputs merges those of a name's providers. The first in the graph wins.
func (f facts) outputs(ctx context.Context, v *view, from string) map[string]string {
	merged := map[string]string{}
	for _, node := range v.Graph.Providers(from) {
		for key, value := range f.daemon.scheduler.Outputs(ctx, node.Name) {
			if _, known := merged[key]; !known {
				merged[key] = value
			}
		}
	}
	return merged
}

func (f facts) Contributions(ctx context.Context, capability string) (json.RawMessage, error) {
	v, err := f.daemon.current(ctx)
	if err != nil {
		return nil, err
	}
	return v.Graph.Contributions(capability), nil
}

func (f facts) Readiness(ctx context.Context) (sdk.Readiness, error) {
	if _, err := f.daemon.current(ctx); err != nil {
		return sdk.Readiness{}, err
	}
	f.daemon.verdicts.Note(ctx, struct{}{})
	// In this order: the commit withdraws the readiness of whatever waited for it.
	onTrial, err := sdk.OnTrial(ctx, f)
	v, device, _ := f.daemon.standing()
	if onTrial && v.Snapshot != nil {
		device = f.daemon.forTrial(ctx, v, device)
	}
	switch {
	case err != nil:
		return sdk.Readiness{}, err
	case !device.Ready:
		statuses, _ := f.daemon.scheduler.Statuses()
		failed := slices.ContainsFunc(device.Components, func(c report.Component) bool { return c.Required && statuses[c.Name].Failed() })
		return sdk.Readiness{Reason: device.Summary, Failed: failed}, nil
	case v.fallback != nil:
		return sdk.Readiness{Reason: v.fallback.warning, Failed: v.fallback.failed}, nil
	}
	return sdk.Readiness{Ready: true}, nil
}

// power implements [sdk.Power].
type power struct{ daemon *daemon }

// Reboot goes ahead without its record if it must: a full disk is a fine
// reason to reboot.
func (p power) Reboot(ctx context.Context, reason string) error {
	d := p.daemon
	if strings.TrimSpace(reason) == "" {
		return sdk.Permanent(errors.New("a reboot needs a reason, for the next boot to show"))
	}
	d.Log.Warn("rebooting", "reason", reason)
	if err := d.boots.Rebooting(ctx, reason); err != nil {
		d.Log.Warn("cannot record the reason for the reboot", "cause", err)
	}
	if err := d.Init.Reboot(ctx); err != nil {
		if ctx.Err() != nil {
			return err // the shutdown itself may have ended the call
		}
		return errors.Join(err, d.boots.Rebooting(ctx, ""))
	}
	return nil
}
