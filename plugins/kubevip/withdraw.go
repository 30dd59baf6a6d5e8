package kubevip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const placedKey = "placed"

// placed is what this node has set up, stored so that it can be removed once the config no longer names it.
type placed struct {
	Manifest string     `json:"manifest"`
	Address  netip.Addr `json:"address"`
}

// replace takes away what was placed before, and records what is about to be.
func (p *staticPod) replace(ctx context.Context, host *sdk.Host, next placed) error {
	before, err := store.LoadState[placed](ctx, host, placedKey)
	if err != nil || before == next {
		return err
	}
	if before.Manifest != "" {
		if err := errors.Join(durable.Remove(host.Path(before.Manifest)), p.net.drop(before.Address)); err != nil {
			return err
		}
	}
	if next.Manifest == "" {
		if err := errors.Join(durable.Remove(host.Path(kubeconfigFile)), durable.Remove(host.Path(tokenFile))); err != nil {
			return err
		}
		return host.State.Delete(ctx, placedKey)
	}
	return store.SaveState(ctx, host, placedKey, next)
}

func (p *staticPod) withdraw(ctx context.Context, host *sdk.Host) error {
	return p.replace(ctx, host, placed{})
}

func checkWithdrawn(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	before, err := store.LoadState[placed](ctx, host, placedKey)
	if before.Manifest != "" {
		return sdk.Drifted("the static pod %s is no longer needed on this node", before.Manifest), err
	}
	return sdk.Ready(), err
}

func (p *staticPod) remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	if removal.DryRun {
		endpoint, _, _ := net.SplitHostPort(p.board.Cluster.Endpoint)
		if p.wanted() && endpoint == p.config.Address.String() {
			return sdk.Status{}, fmt.Errorf(`every kubelet reaches the API at %s: `+
				`change cluster.endpoint and run "keelson reload" first`, endpoint)
		}
		return sdk.Ready(), nil
	}
	if err := p.withdraw(ctx, host); err != nil || !p.wanted() {
		return sdk.Ready(), err
	}
	if running, err := isRunning(ctx, host); running || err != nil {
		return sdk.Waiting("the kubelet to stop %s", name), err
	}
	return sdk.Ready(), addressCleaner{p.config, p.net}.apply(ctx, host)
}
