package publish

import (
	"cmp"
	"slices"
	"strings"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
)

// progress is how a device or a site does with a version. A site has the highest of its devices'.
type progress int

const (
	unconcerned progress = iota
	good
	pending
	// unaware devices still take the version for halted, and so do not say whether it has failed there.
	unaware
	failing
)

// evidence is what a device's last report says of one version.
type evidence struct {
	wants, runs, failed bool
	// untried means that it runs, but has yet to show that it works.
	untried bool
}

func progressOf(device fleet.Device, offer channel.Offer) progress {
	if device.Board != offer.Board {
		return unconcerned
	}
	seen := releaseOn(device, offer.Version)
	if offer.App != "" {
		seen = appOn(device, offer.App, offer.Version)
	}
	silent := device.State == fleet.Silent
	halted := device.Facts["channel_outcome"] == "halted" &&
		strings.Contains(device.Facts["channel_reason"], " "+cmp.Or(offer.App, "release")+" "+offer.Version+" ")
	switch {
	case seen.failed, silent && seen != evidence{}, seen.runs && device.State == fleet.Stuck:
		return failing
	case halted && !silent && !seen.runs:
		return unaware
	case seen == evidence{}:
		return unconcerned
	case seen.runs && device.Ready && !seen.untried:
		return good
	}
	return pending
}

func releaseOn(device fleet.Device, version string) evidence {
	seen := evidence{wants: device.Facts["channel_wanted"] == version, runs: device.OS == version}
	seen.failed = seen.wants && !seen.runs && hasGivenUp(device)
	if device.Facts["upgrade_version"] == version {
		phase := upgrade.Phase(device.Facts["upgrade_phase"])
		seen.wants, seen.untried = true, phase == upgrade.Trial
		seen.failed = seen.failed || (!seen.runs && phase.Failed())
	}
	// A trial does not test the channel, and a release that cannot follow it would be the fleet's last.
	outcome := device.Facts["channel_outcome"]
	seen.failed = seen.failed || (seen.runs && outcome == "unreachable")
	seen.untried = seen.untried || (seen.runs && outcome == "")
	return seen
}

func appOn(device fleet.Device, app, version string) evidence {
	wanted := strings.Split(device.Facts["channel_wanted_apps"], ",")
	seen := evidence{wants: slices.Contains(wanted, app+"="+version), runs: device.Apps[app] == version}
	// A version that may not go back stays in place when it fails.
	isBlamed := strings.HasPrefix(device.Facts["channel_reason"], app+" ")
	seen.failed = seen.wants && hasGivenUp(device) && (!seen.runs || isBlamed)
	onProbation := slices.Contains(strings.Split(device.Facts["apps_on_probation"], ","), app)
	seen.untried = seen.runs && (onProbation || device.Facts["channel_outcome"] == "installing")
	return seen
}

// hasGivenUp says whether something from the channel has failed, or a person has gone back from it.
func hasGivenUp(device fleet.Device) bool {
	return slices.Contains([]string{"failed", "left"}, device.Facts["channel_outcome"])
}
