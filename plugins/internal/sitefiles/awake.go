package sitefiles

import (
	"context"
	"time"

	"keelson.dev/keelson/sdk"
)

// awakeRecheck is a period of Checks at which the host leaves a plugin's process running.
const awakeRecheck = time.Minute

// KeptAwake returns an exchange's component for a stateless plugin, whose process and listener then stay while the
// site has other nodes.
func KeptAwake(c sdk.Component) sdk.Component {
	check := c.Check
	c.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		status, err := check(ctx, host)
		if _, _, others, _ := Nodes(ctx, host); len(others) > 0 { // check has reported any error
			status = status.WithRecheck(awakeRecheck)
		}
		return status, err
	}
	return c
}
