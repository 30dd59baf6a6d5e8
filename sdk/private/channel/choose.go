package channel

import (
	"slices"

	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/upgrade"
)

// Releases returns those that a device of the site may install next, the best first. The later ones are for a device
// that has refused the first, or fallen back from it. A release that would skip a minor version of Kubernetes is
// left out, so a device that was off for long takes the steps that it must, and no others.
func (c Channel) Releases(site Site, running upgrade.Release) []Offer {
	var next []Offer
	for _, offer := range c.offered(site, "", running.Board, running.Arch) {
		order, known := offer.Release().Compare(running)
		switch {
		case offer.Version == running.Version:
			// Nothing older counts while this is offered, or a device would go back and forth.
			return next
		case !reachable(running.Kubernetes, offer.Kubernetes):
		case known && order > 0, slices.Contains(offer.DowngradeFrom, running.Version):
			next = append(next, offer)
		}
	}
	return next
}

// Bundles returns the newest version of each app that is offered to the site, in the order of their names.
func (c Channel) Bundles(site Site, board, arch string) []Offer {
	var apps []string
	for _, offer := range c.Offers {
		if offer.App != "" {
			apps = append(apps, offer.App)
		}
	}
	slices.Sort(apps)
	var newest []Offer
	for _, app := range slices.Compact(apps) {
		if offers := c.offered(site, app, board, arch); len(offers) > 0 {
			newest = append(newest, offers[0])
		}
	}
	return newest
}

// offered returns the newest first.
func (c Channel) offered(site Site, app, board, arch string) []Offer {
	offers := slices.DeleteFunc(slices.Clone(c.Offers), func(o Offer) bool {
		return o.App != app || o.Board != board || o.Arch != arch || o.Halted || !o.Includes(site)
	})
	slices.SortStableFunc(offers, func(a, b Offer) int {
		order, _ := b.Release().Compare(a.Release())
		return order
	})
	return offers
}

// reachable leaves it to the upgrade to refuse what it cannot compare.
func reachable(running, offered string) bool {
	from, fromErr := addon.ParseVersion(running)
	to, toErr := addon.ParseVersion(offered)
	return fromErr != nil || toErr != nil || to.Minor <= from.Minor+1
}
