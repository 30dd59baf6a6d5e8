package cluster

import (
	"context"
	"strings"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// Part is what a node does about a cluster-scoped component.
type Part int

// The parts.
const (
	// Applies is the applier, whose definition is the cluster's or is to be.
	Applies Part = iota
	// Follows checks what another node applied from the same definition.
	Follows
	// Differs checks what was applied from another definition, if anything.
	Differs
	// Awaits has nothing to check until the record changes.
	Awaits
)

// Standing is where a node stands on one component.
type Standing struct {
	Part   Part
	Record kube.Record
	// Status has the warnings, and says what is outstanding about the record.
	Status sdk.Status
	// Applier is "node NAME", for messages.
	Applier string
	// Upgrades means that the record is about to get this node's version or images.
	Upgrades bool
}

// Uninstalled says whether the cluster is without the component, and may not have it yet.
func (s Standing) Uninstalled() bool { return s.Part == Differs && s.Record.Config == "" }

// Standing says what this node is to do.
func (c *Coordinator) Standing(ctx context.Context, component string, own Claim) (Standing, error) {
	r := c.current(ctx)
	if r.self.Name == "" {
		var err error
		if r, err = c.call(ctx); err != nil {
			return Standing{}, err
		}
	}
	record, err := c.Kube.Record(ctx, component, r.self.Role)
	if api.IsForbidden(err) && r.self.Role != sdk.ControlPlane {
		return c.standingIfRefused(ctx, component, own)
	}
	return r.standing(component, own, record), err
}

// Apply calls apply if it falls to this node, and cancels it if that ends. It
// goes by a fresh roll call, as the host may have joined another cluster.
func (c *Coordinator) Apply(ctx context.Context, component string, own Claim, apply func(context.Context) error) error {
	r, err := c.call(ctx)
	if err != nil || !r.leading() {
		return err
	}
	record, err := c.Kube.Record(ctx, component, r.self.Role)
	if err != nil || r.standing(component, own, record).Part != Applies {
		return err
	}
	ctx, stop := r.during(ctx)
	defer stop()
	return apply(ctx)
}

// call calls the roll now.
func (c *Coordinator) call(ctx context.Context) (roll, error) {
	_, err := c.elect(reads.With(ctx, nil))
	return c.current(ctx), err
}

func (r roll) standing(component string, own Claim, record kube.Record) Standing {
	s := Standing{Record: record, Applier: r.applier()}
	own.Stamp = r.asFarAsKnown(own.Stamp, record.Stamp)
	change := proposal{component: component, from: record.Stamp, to: own.Stamp, applier: r.holder, peers: r.peers}
	if own.Stamp == record.Stamp {
		s.Part, s.Status = r.agreed(record.Unfinished)
		s.Status.Warnings = change.dissent()
		return s
	}
	objections, lacking := change.objections(), change.lacking()
	if own.OnTrial {
		objections = append(objections, "this node "+string(OnTrial))
	}
	agreed := r.self.Role == sdk.ControlPlane && len(objections)+len(lacking) == 0
	s.Upgrades = agreed && change.upgrade()
	if agreed && !change.first() && own.Ahead != nil {
		switch ahead, found := own.Ahead(s.Upgrades); {
		case found && ahead.Halted:
			agreed, objections = false, []string{ahead.Name + " comes first, and is not ready"}
		case found:
			s.Part, s.Status = Awaits, sdk.Waiting("its turn, which comes after %s", ahead.Name)
			return s
		}
	}
	switch {
	case change.first() && len(objections) > 0:
		s.Part, s.Status = Differs, sdk.Ready().WithWarning("it is not installed: %s", strings.Join(objections, "; "))
	case change.first() && len(lacking) > 0:
		s.Part, s.Status = Awaits, sdk.Waiting("its images to be on %s", strings.Join(lacking, ", "))
	case change.first() || agreed:
		s.Part, s.Status = r.agreed(true)
	default:
		if len(objections) == 0 && len(lacking) > 0 {
			objections = []string{"the images are not on " + strings.Join(lacking, ", ")}
		} else if len(objections) == 0 {
			objections = []string{"the control-plane nodes decide"}
		}
		s.Part, s.Status = Differs, sdk.Ready().WithWarning("node %s (this one) differs from the cluster: it has %s, which is not applied: %s",
			r.self.Name, difference(own.Stamp, record.Stamp), strings.Join(objections, "; "))
	}
	return s
}

// agreed is the part of a node whose definition is, or may become, the cluster's.
func (r roll) agreed(outstanding bool) (Part, sdk.Status) {
	switch {
	case r.leading() && outstanding:
		return Applies, sdk.Drifted("it has not been applied as it is defined now")
	case r.leading():
		return Applies, sdk.Ready()
	case outstanding:
		return Awaits, sdk.Waiting("%s to apply it", r.applier())
	}
	return Follows, sdk.Ready()
}
