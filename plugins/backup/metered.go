package backup

import (
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

// meteredNotice is how soon a transfer ends once its link is metered. The host watches nothing for an Apply.
const meteredNotice = 2 * time.Second

var errMetered = errors.New("the link is metered, and plugins.backup.metered does not allow that")

// isMetered is false on a device that has no network plugin.
func isMetered(ctx context.Context, host *sdk.Host) bool {
	metered, _ := host.Facts.Output(ctx, "network", "metered")
	return metered == "true"
}

func (n node) requireUnmetered(ctx context.Context, host *sdk.Host) error {
	if at, _ := n.location(); at.isRemote() && !n.Metered && isMetered(ctx, host) { // opening it reports a bad one
		return errMetered
	}
	return nil
}

// whileUnmetered ends a transfer if the link becomes metered.
func (n node) whileUnmetered(ctx context.Context, host *sdk.Host, transfer func(context.Context) error) error {
	if err := n.requireUnmetered(ctx, host); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for retry.Sleep(ctx, meteredNotice) == nil {
			if err := n.requireUnmetered(ctx, host); err != nil {
				cancel(err)
			}
		}
	}()
	return transfer(ctx)
}
