package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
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
		case found.good == 0 && s == widening:
			refusals = append(refusals, fmt.Errorf("no site has reported that it is ready on %s (sites on their way: %d); "+
				"wait for one, or give --force", offer, found.pending))
		default:
			note(fmt.Sprintf("%s: sites ready on it: %d; on their way: %d; failing: 0", offer, found.good, found.pending))
		}
	}
	return errors.Join(refusals...)
}

// progress is how a device or a site does with a version. A site has the highest of its devices'.
type progress int

const (
	unconcerned progress = iota
	good
	pending
	failing
)

// tally counts sites.
type tally struct {
	good, pending int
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
				worst, why = own, fmt.Sprintf("%s, %s: %s", site.Name, device.Name, device.Problem())
			}
		}
		switch worst {
		case good:
			found.good++
		case pending:
			found.pending++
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
		offer, len(t.failing), len(t.failing)+t.good+t.pending, strings.Join(lines, "\n  "))
}

func progressOf(device fleet.Device, offer channel.Offer) progress {
	seen := releaseOn(device, offer.Version)
	if offer.App != "" {
		seen = appOn(device, offer.App, offer.Version)
	}
	switch {
	case device.Board != offer.Board, seen == evidence{}:
		return unconcerned
	case seen.failed, device.State == fleet.Silent, seen.runs && device.State == fleet.Stuck:
		return failing
	case seen.runs && device.Ready && !seen.untried:
		return good
	}
	return pending
}

// evidence is what a device's last report says of one version.
type evidence struct {
	wants, runs, failed bool
	// untried means that it runs on trial or on probation.
	untried bool
}

func releaseOn(device fleet.Device, version string) evidence {
	seen := evidence{wants: device.Facts["channel_wanted"] == version, runs: device.OS == version}
	seen.failed = seen.wants && !seen.runs && device.Facts["channel_outcome"] == "failed"
	if device.Facts["upgrade_version"] == version {
		phase := upgrade.Phase(device.Facts["upgrade_phase"])
		seen.wants, seen.untried = true, phase == upgrade.Trial
		seen.failed = seen.failed || !seen.runs && phase.Failed()
	}
	return seen
}

func appOn(device fleet.Device, app, version string) evidence {
	wanted := strings.Split(device.Facts["channel_wanted_apps"], ",")
	seen := evidence{wants: slices.Contains(wanted, app+"="+version), runs: device.Apps[app] == version}
	outcome := device.Facts["channel_outcome"]
	seen.failed = seen.wants && !seen.runs && outcome == "failed"
	seen.untried = seen.runs && outcome == "installing"
	return seen
}
