package firewall

import (
	"context"
	"errors"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	// originKey says what the device was when the firewall first ran on it.
	originKey                 = "origin"
	newDevice, upgradedDevice = "new", "upgraded"

	// podsDir is made by a kubelet's first start, which the firewall comes before.
	podsDir = "/var/lib/kubelet/pods"
)

// ranWithoutFirewall is true of a device whose owner may rely on a port that nobody has had to declare.
func ranWithoutFirewall(ctx context.Context, host *sdk.Host) (bool, error) {
	if origin, err := host.State.Get(ctx, originKey); err == nil {
		return string(origin) == upgradedDevice, nil
	}
	hadPods, podsErr := store.Exists(host, podsDir)
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	return hadPods || onTrial, errors.Join(podsErr, err)
}

// rememberOrigin keeps the first answer of ranWithoutFirewall, whose evidence comes and goes.
func rememberOrigin(ctx context.Context, host *sdk.Host) error {
	if _, err := host.State.Get(ctx, originKey); !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	origin := newDevice
	if upgraded, err := ranWithoutFirewall(ctx, host); err != nil {
		return err
	} else if upgraded {
		origin = upgradedDevice
	}
	return host.State.Put(ctx, originKey, []byte(origin))
}
