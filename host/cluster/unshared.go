package cluster

import (
	"context"
	"time"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// unsharedRecheck backs up the watch on the record, which tries again by itself.
const unsharedRecheck = 30 * time.Second

// standingIfRefused is for a worker that may not read a record. The applier shares only those of the
// components that the control planes have, so the cluster is without this one.
func (c *Coordinator) standingIfRefused(ctx context.Context, component string, own Claim) (Standing, error) {
	// The Lease is shared together with the records. A node that is just joining can read neither, and waits.
	r, err := c.call(ctx)
	if err != nil {
		return Standing{}, err
	}
	record, err := c.Kube.Record(ctx, component, r.self.Role)
	if !api.IsForbidden(err) {
		return r.standing(component, own, record), err
	}
	status := sdk.Ready().WithRecheck(unsharedRecheck).WithWarning(
		"it is not installed: %s does not share its record; upgrade the control planes, or enable it there", r.applier())
	return Standing{Part: Differs, Status: status, Applier: r.applier()}, nil
}
