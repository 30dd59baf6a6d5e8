package engine

import (
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// Standalone labels the state that a node had before it joined another cluster.
const Standalone = "standalone"

const leaveOrReset = `put the config back and run "keelson cluster leave", or erase it with "keelson reset"`

// RefuseRole is the answer to a role that contradicts the disk.
func RefuseRole(role sdk.Role, held string) Step {
	return Refuse("node.role is %s, but the disk holds a %s's state: %s", role, held, leaveOrReset)
}

// RefuseOtherCluster is the answer to a foreign drop-in on a node that has peers.
func RefuseOtherCluster() Step {
	return Refuse("the drop-in is for another cluster than the one that this node shares with others: %s", leaveOrReset)
}

// AwaitDropIn is for a blank node that may not found a cluster.
func AwaitDropIn() Step {
	return Step{Status: sdk.Waiting(`a drop-in in %s, and then "keelson reload"; "keelson cluster invite" prints one`, bootstrap.DropInDir)}
}

// AwaitReturn is for a blank node that has left a cluster.
func AwaitReturn() Step {
	return Step{Status: sdk.Waiting(`%s. This node has left a cluster, and founds none until "keelson reset"`, AwaitDropIn().Status.Message)}
}

// Abandon leaves the node's own cluster running until the other has accepted the drop-in.
func (c *Changer) Abandon(ctx context.Context, host *sdk.Host, other *Remote) Step {
	if c.Site.Founder {
		return Refuse(`the drop-in founds a site, but this node has a cluster already: remove it and grow that cluster with "keelson cluster invite", or erase the cluster with "keelson reset"`)
	}
	if c.IsAside(host, Standalone) {
		return Refuse(`the state of an earlier cluster is still set aside: run "keelson cluster leave" to get it back, or "keelson reset --factory"`)
	}
	_, cause := c.AdmitBlank(ctx, host, other)
	if cause == nil && c.Site.Key != "" {
		if _, err := other.Authorities(ctx); err != nil {
			cause = fmt.Errorf("a drop-in that opens the cluster's keys: %w", err)
		}
	}
	if cause != nil {
		return c.orGiveUp(host, Await("%v", cause))
	}
	return c.Begin(host, Change{Why: "save this node's own cluster before it joins another", Aside: Standalone})
}

// Departure ends the node's membership, and brings back the cluster that it had before, if any.
func (d Disk) Departure(host *sdk.Host) Change {
	change := Change{Why: "leave the cluster", DropIn: true, Aside: DatedLabel("left"), Left: true}
	if d.IsAside(host, Standalone) {
		change.Back = Standalone
	}
	return change
}

// RequireOwnDropIn refuses to leave a cluster that the node would at once join again.
func (c *Changer) RequireOwnDropIn(host *sdk.Host) error {
	if c.Site.Given() && len(c.DropIns(host)) == 0 {
		return fmt.Errorf("the drop-in is not in %s, so it cannot be set aside and the node would join again: move it there first", bootstrap.DropInDir)
	}
	return nil
}
