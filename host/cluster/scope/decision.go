package scope

import (
	"context"
	"strings"
	"time"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// unsharedRecheck backs up the watch on an inventory that may not be read, which tries again by itself.
const unsharedRecheck = 30 * time.Second

// part is what a node does about a cluster-scoped component.
type part int

const (
	// applies is the applier, whose definition is the cluster's or is about to be.
	applies part = iota
	// follows checks what another node applied from the same definition.
	follows
	// differs checks what was applied from another definition, if anything.
	differs
	// awaits has nothing to check until the inventory changes.
	awaits
)

// decision is what this node is to do about one component, and why.
type decision struct {
	part      part
	inventory kube.Summary
	// status has the warnings, and says what is outstanding about the inventory.
	status sdk.Status
	// applier is "node NAME", for messages.
	applier string
	// upgrades means that the inventory is about to get this node's version or images.
	upgrades bool
}

// uninstalled says whether the cluster is without the component, and may not have it yet.
func (d decision) uninstalled() bool { return d.part == differs && d.inventory.Config == "" }

// position is what this node brings to a decision.
type position struct {
	kube.Stamp
	onTrial bool
	// waitsFor, if set, finds what has to be ready before an agreed change is applied, or returns nil.
	// An upgrade changes the version or the images.
	waitsFor func(upgrade bool) *predecessor
}

// predecessor is a component that has to be ready first.
type predecessor struct {
	name string
	// failing means that it is not about to get ready.
	failing bool
}

// decide reads the inventory, and says what this node is to do.
func (c *Coordinator) decide(ctx context.Context, component string, own position) (_ decision, err error) {
	m := c.current(ctx)
	if m.self.Name == "" {
		if m, err = c.refresh(ctx); err != nil {
			return decision{}, err
		}
	}
	inventory, err := c.Kube.Summary(ctx, component, m.self.Role)
	if api.IsForbidden(err) && !m.decides() {
		return c.decideIfForbidden(ctx, component, own)
	}
	return m.decide(component, own, inventory), err
}

// decideIfForbidden is for a worker that may not read an inventory. The applier shares only those of the
// components that the control planes have, so the cluster is without this one.
func (c *Coordinator) decideIfForbidden(ctx context.Context, component string, own position) (decision, error) {
	// The Lease is shared together with the inventories. A node that is just joining can read neither, and waits.
	m, err := c.refresh(ctx)
	if err != nil {
		return decision{}, err
	}
	inventory, err := c.Kube.Summary(ctx, component, m.self.Role)
	if !api.IsForbidden(err) {
		return m.decide(component, own, inventory), err
	}
	status := sdk.Ready().WithRecheck(unsharedRecheck).WithWarning(
		"it is not installed: %s does not share its inventory; upgrade the control planes, or enable it there", m.applier())
	return decision{part: differs, status: status, applier: m.applier()}, nil
}

func (m membership) decide(component string, own position, inventory kube.Summary) decision {
	d := decision{inventory: inventory, applier: m.applier()}
	own.Stamp = m.assumeSameSecrets(own.Stamp, inventory.Stamp)
	change := proposal{component: component, from: inventory.Stamp, to: own.Stamp, applier: m.holder, peers: m.peers}
	if own.Stamp == inventory.Stamp {
		d.part, d.status = m.agreed(inventory.Unfinished)
		d.status.Warnings = change.dissent()
		return d
	}
	objections, lacking := change.objections(), change.lacking()
	if own.onTrial {
		objections = append(objections, "this node "+string(onTrial))
	}
	agreed := m.decides() && len(objections)+len(lacking) == 0
	d.upgrades = agreed && change.upgrade()
	if agreed && !change.first() && own.waitsFor != nil {
		switch earlier := own.waitsFor(d.upgrades); {
		case earlier == nil:
		case earlier.failing:
			agreed, objections = false, []string{earlier.name + " comes first, and is not ready"}
		default:
			d.part, d.status = awaits, sdk.Waiting("%s to be upgraded first", earlier.name)
			return d
		}
	}
	switch {
	case change.first() && len(objections) > 0:
		d.part, d.status = differs, sdk.Ready().WithWarning("it is not installed: %s", strings.Join(objections, "; "))
	case change.first() && len(lacking) > 0:
		d.part, d.status = awaits, sdk.Waiting("its images to be on %s", strings.Join(lacking, ", "))
	case change.first() || agreed:
		d.part, d.status = m.agreed(true)
	default:
		d.part, d.status = differs, sdk.Ready().WithWarning(
			"node %s (this one) differs from the cluster: it has %s, which is not applied: %s",
			m.self.Name, difference(own.Stamp, inventory.Stamp), whyNotApplied(objections, lacking))
	}
	return d
}

func whyNotApplied(objections, lacking []string) string {
	switch {
	case len(objections) > 0:
		return strings.Join(objections, "; ")
	case len(lacking) > 0:
		return "the images are not on " + strings.Join(lacking, ", ")
	}
	return "the control-plane nodes decide"
}

// agreed is the part of a node whose definition is, or may become, the cluster's.
func (m membership) agreed(outstanding bool) (part, sdk.Status) {
	switch {
	case m.leading() && outstanding:
		return applies, sdk.Drifted("it has not been applied as it is defined now")
	case m.leading():
		return applies, sdk.Ready()
	case outstanding:
		return awaits, sdk.Waiting("%s to apply it", m.applier())
	}
	return follows, sdk.Ready()
}
