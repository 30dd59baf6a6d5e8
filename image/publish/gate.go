package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/sdk/private/channel"
)

// namedSites is how many failing sites a refusal lists.
const namedSites = 10

// Gate decides from the devices' reports whether a version may reach more sites. What it cannot tell, it refuses.
type Gate struct {
	// Status reads the reports. It is nil if no endpoint is known.
	Status func(context.Context) (fleet.Status, error)
	// Force skips the gate.
	Force bool
}

// step is what the gate is asked to allow.
type step int

const (
	widening step = iota
	// resuming needs no site to have succeeded, as it offers the version only to those that were to try it.
	resuming
)

func (g Gate) allow(ctx context.Context, s step, offers []channel.Offer, note func(string)) error {
	if g.Force || len(offers) == 0 {
		return nil
	}
	if g.Status == nil {
		return fmt.Errorf("nothing tells how %s does at the sites that have it; give --prometheus URL, or --force", offers[0])
	}
	status, err := g.Status(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell how %s does, and only --force goes on without that: %w", offers[0], err)
	}
	var refusals []error
	for _, offer := range offers {
		switch found := survey(status, offer); {
		case len(found.failing) > 0:
			refusals = append(refusals, found.failure(offer))
		case found.unaware > 0 && s == widening:
			refusals = append(refusals, fmt.Errorf("not every site has reported on %s since it was resumed "+
				"(sites to come: %d); wait for their next poll, or give --force", offer, found.unaware))
		case found.good == 0 && s == widening:
			refusals = append(refusals, fmt.Errorf("no site has reported that it is ready on %s (sites on their way: %d); "+
				"wait for one, or give --force", offer, found.pending))
		default:
			note(fmt.Sprintf("%s: sites ready on it: %d; on their way: %d; failing: 0", offer, found.good, found.pending))
		}
	}
	return errors.Join(refusals...)
}

// tally counts sites.
type tally struct {
	good, pending, unaware int
	// failing has a line for each.
	failing []string
}

// survey goes by what devices say that they want or run. So a site that was off before the rollout began does not
// hold it up, and one that falls silent on the way does.
func survey(status fleet.Status, offer channel.Offer) (found tally) {
	for _, site := range status.Sites {
		worst, why := unconcerned, ""
		for _, device := range site.Devices {
			if own := progressOf(device, offer); own > worst {
				problem := cmp.Or(device.Problem(), device.Facts["channel_reason"])
				worst, why = own, fmt.Sprintf("%s, %s: %s", site.Name, device.Name, problem)
			}
		}
		switch worst {
		case good:
			found.good++
		case pending:
			found.pending++
		case unaware:
			found.unaware++
		case failing:
			found.failing = append(found.failing, why)
		}
	}
	return found
}

func (t tally) failure(offer channel.Offer) error {
	lines := t.failing
	if more := len(lines) - namedSites; more > 0 {
		lines = append(lines[:namedSites:namedSites], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%s is failing at %d of the %d sites that have taken it up; halt it, or give --force:\n  %s",
		offer, len(t.failing), len(t.failing)+t.good+t.pending+t.unaware, strings.Join(lines, "\n  "))
}
