package channel

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk/private/channel"
)

const toRetry = `"keelson channel retry" tries it again`

// member is a node of the site.
type member struct {
	name string
	standing
	// target is the release that it is to install next, and has no version if there is none.
	target channel.Offer
}

// choose gives each node the best release that no node of the site objects to, and notes why it passes over others.
func (s *survey) choose(members []member) {
	for i, m := range members {
		offers := s.channel.Releases(s.site(), m.Release)
		if len(offers) > 0 && s.result.Wanted == "" {
			s.result.Wanted = offers[0].Version
		}
		for _, offer := range offers {
			kind, reason := s.objection(members, offer.Version)
			if reason == "" {
				members[i].target = offer
				break
			}
			s.note(kind, "%s", reason)
			if s.result.passedOver = append(s.result.passedOver, offer.Version); kind == left {
				break // whoever stopped it has not asked for another in its place
			}
		}
		if resumed := withoutHalts(s.channel).Releases(s.site(), m.Release); len(resumed) > 0 {
			s.noteIfHalted(resumed[0])
		}
	}
}

func (s *survey) objection(members []member, version string) (outcome, string) {
	for _, m := range members {
		if slices.Contains(m.Left, version) {
			return left, fmt.Sprintf("someone has taken node %s back from release %s, so the site waits for a later one; "+
				`"keelson upgrade --rollback" there returns to it`, m.name, version)
		}
		for _, failure := range m.Failed {
			if token := s.decision.retryToken(version); failure.Version == version && (token == "" || token == failure.Retry) {
				return failed, fmt.Sprintf("release %s fell back on node %s: %s; %s", version, m.name, failure.Reason, toRetry)
			}
		}
	}
	if reason, refused := s.decision.Refused[version]; refused {
		return failed, fmt.Sprintf("release %s was refused: %s; %s", version, reason, toRetry)
	}
	if slices.Contains(s.decision.Cancelled, version) {
		return left, fmt.Sprintf("someone has cancelled the upgrade to release %s; %s", version, toRetry)
	}
	return current, ""
}

func withoutHalts(c channel.Channel) channel.Channel {
	c.Offers = slices.Clone(c.Offers)
	for i := range c.Offers {
		c.Offers[i].Halted = false
	}
	return c
}

func (s *survey) noteIfHalted(offer channel.Offer) {
	if slices.ContainsFunc(s.channel.Offers, func(o channel.Offer) bool { return o.File == offer.File && o.Halted }) {
		s.note(halted, "the rollout of %s is halted", describe(offer))
	}
}

func describe(offer channel.Offer) string {
	if offer.App == "" {
		return "release " + offer.Version
	}
	return offer.App + " " + offer.Version
}
