package failover

import (
	"context"
	"errors"
	"io/fs"

	"keelson.dev/keelson/plugins/failover/fence"
	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// ownKey is empty if the node has none, or has lost what it has said under it.
func ownKey(ctx context.Context, host *sdk.Host, node string) (protocol.Key, error) {
	seed, err := host.ReadFile(ctx, fence.KeyFile)
	if errors.Is(err, fs.ErrNotExist) || !fence.WaiversIntact(host.Root) {
		return "", nil
	}
	key, _ := fence.KeyOf(node, seed)
	return key, err
}

// serviceKey returns the key that the daemon should run with, or nothing if it should not run.
func serviceKey(ctx context.Context, host *sdk.Host) (protocol.Key, error) {
	settings, _ := store.ReadJSON[fence.Settings](ctx, host, fence.SettingsFile) // the API replaces a damaged one
	if len(settings.Roster.Members) == 0 {
		return "", nil
	}
	return ownKey(ctx, host, settings.Node)
}

func applyService(ctx context.Context, host *sdk.Host) error {
	key, err := serviceKey(ctx, host)
	switch {
	case err != nil:
		return err
	case key == "":
		return sdk.IgnoreNotFound(host.Services.Stop(ctx, service))
	}
	return host.Services.Ensure(ctx, service, sdk.Fingerprint([]byte(key)))
}

func checkService(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	key, err := serviceKey(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	status, err := host.Services.Status(ctx, service)
	switch {
	case sdk.IgnoreNotFound(err) != nil:
		return sdk.Status{}, err
	case key != "" && !status.Running:
		return sdk.Drifted("%s does not run", service), nil
	case key == "" && status.Running:
		return sdk.Drifted("%s runs, though the cluster has too few voters", service), nil
	}
	return sdk.Ready(), nil
}

// removeService keeps the key and the waivers, on which other nodes may still rely.
func removeService(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	if removal.DryRun {
		return sdk.Ready(), nil
	}
	if err := sdk.IgnoreNotFound(host.Services.Stop(ctx, service)); err != nil {
		return sdk.Status{}, err
	}
	return sdk.Ready(), durable.Remove(host.Path(fence.SettingsFile))
}
