package addonkit

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// Cleanup returns the Remove of a component that has no data to protect, and so nothing to do on a dry run.
func Cleanup(
	clean func(context.Context, *sdk.Host) error,
) func(context.Context, *sdk.Host, sdk.Removal) (sdk.Status, error) {
	return func(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
		if removal.DryRun {
			return sdk.Ready(), nil
		}
		return sdk.Ready(), clean(ctx, host)
	}
}

// RemoveFiles deletes those of the device's files that exist, in order.
func RemoveFiles(host *sdk.Host, files ...string) error {
	for _, file := range files {
		if err := durable.Remove(host.Path(file)); err != nil {
			return err
		}
	}
	return nil
}
