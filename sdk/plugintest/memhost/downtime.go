package memhost

import (
	"context"

	"keelson.dev/keelson/sdk"
)

// downtime allows everything. Have it refuse with [Device.Fail].
type downtime struct{ core *core }

func (d downtime) Ask(ctx context.Context, _ sdk.Outage) error {
	return d.core.do(ctx, "Downtime.Ask", func() error { return nil })
}

func (d downtime) Drain(ctx context.Context, outage sdk.Outage) error {
	return d.core.do(ctx, "Downtime.Drain", func() error {
		d.core.wrote("drain for %s: %s", outage.Action, outage.Reason)
		return nil
	})
}

func (d downtime) Uncordon(ctx context.Context) error {
	return d.core.do(ctx, "Downtime.Uncordon", func() error {
		d.core.wrote("uncordon")
		return nil
	})
}

func (d downtime) Reboot(ctx context.Context, outage sdk.Outage) error {
	return d.core.do(ctx, "Downtime.Reboot", func() error {
		d.core.wrote("reboot for %s: %s", outage.Action, outage.Reason)
		return nil
	})
}

func (d downtime) Abandon(ctx context.Context) error {
	return d.core.do(ctx, "Downtime.Abandon", func() error {
		d.core.wrote("abandon the drain")
		return nil
	})
}
