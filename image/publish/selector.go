package publish

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/channel"
)

// Selector names a version in a channel.
type Selector struct {
	// App is empty for a release.
	App, Version string
	// Board and Arch are empty for any.
	Board, Arch string
}

func (s Selector) matches(o channel.Offer) bool {
	return o.App == s.App && o.Version == s.Version && (s.Board == "" || o.Board == s.Board) &&
		(s.Arch == "" || o.Arch == s.Arch)
}

func (s Selector) all(offers []channel.Offer) (chosen []*channel.Offer, _ error) {
	for i := range offers {
		if s.matches(offers[i]) {
			chosen = append(chosen, &offers[i])
		}
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	if at := slices.IndexFunc(offers, func(o channel.Offer) bool { return o.Version == s.Version }); at >= 0 {
		return nil, fmt.Errorf("the channel has %s, but nothing that is what you named; "+
			"check --board and --arch, and give --app for a bundle only", offers[at])
	}
	return nil, fmt.Errorf("the channel has no version %.80q; `keelson-image publish show` lists what it has", s.Version)
}

// oneRollout takes files that go to the same sites for one rollout. Others may share their version by chance.
func (s Selector) oneRollout(offers []channel.Offer) ([]*channel.Offer, error) {
	chosen, err := s.all(offers)
	if !slices.ContainsFunc(chosen, func(o *channel.Offer) bool { return !reflect.DeepEqual(o.To, chosen[0].To) }) {
		return chosen, err
	}
	var names []string
	for _, offer := range chosen {
		names = append(names, offer.String())
	}
	return nil, fmt.Errorf("%s go to different sites; choose one with --board or --arch", strings.Join(names, " and "))
}
