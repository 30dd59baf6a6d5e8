package memhost

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// log is a method that does nothing but appear in the log of writes, unless it is refused.
func (c *core) log(ctx context.Context, method string, refusal error, format string, args ...any) error {
	return c.do(ctx, method, func() error {
		if refusal == nil {
			c.wrote(format, args...)
		}
		return sdk.Permanent(refusal)
	})
}

type power struct{ core *core }

func (p power) Reboot(ctx context.Context, reason string) error {
	return p.core.log(ctx, "Power.Reboot", checkReason(reason), "reboot: %s", reason)
}

// downtime allows every valid request. Have it refuse with [Device.Fail].
type downtime struct{ core *core }

func (d downtime) Ask(ctx context.Context, outage sdk.Outage) error {
	return d.core.do(ctx, "Downtime.Ask", func() error { return sdk.Permanent(checkOutage(outage)) })
}

func (d downtime) Drain(ctx context.Context, outage sdk.Outage) error {
	return d.core.log(ctx, "Downtime.Drain", checkOutage(outage), "drain for %s: %s", outage.Action, outage.Reason)
}

func (d downtime) Uncordon(ctx context.Context) error {
	return d.core.log(ctx, "Downtime.Uncordon", nil, "uncordon")
}

func (d downtime) Reboot(ctx context.Context, outage sdk.Outage) error {
	refusal := errors.Join(checkOutage(outage), checkReason(outage.Reason))
	if outage.Action == sdk.Drain {
		refusal = errors.New("a reboot needs the action reboot or upgrade")
	}
	return d.core.log(ctx, "Downtime.Reboot", refusal, "reboot for %s: %s", outage.Action, outage.Reason)
}

func (d downtime) Abandon(ctx context.Context) error {
	return d.core.log(ctx, "Downtime.Abandon", nil, "abandon the drain")
}

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return errors.New("a reboot needs a reason, for the next boot to show")
	}
	return nil
}

func checkOutage(outage sdk.Outage) error {
	if !slices.Contains([]sdk.Action{sdk.Drain, sdk.Reboot, sdk.Upgrade}, outage.Action) || outage.Timeout < 0 {
		return fmt.Errorf("an outage needs the action drain, reboot or upgrade, and no negative timeout; got %q and %s",
			outage.Action, outage.Timeout)
	}
	return nil
}
