package publish

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"keelson.dev/keelson/sdk/private/channel"
)

// Add uploads releases and bundles, and offers them to the cohorts. It widens the rollout of one that is there.
func (p Publisher) Add(ctx context.Context, paths []string, to []channel.Cohort) (channel.Channel, error) {
	files, err := readFiles(paths)
	if err != nil {
		return channel.Channel{}, err
	}
	return p.apply(ctx, change{files: files, edit: func(offers []channel.Offer) ([]channel.Offer, error) {
		var added []*channel.Offer
		offers = slices.Grow(offers, len(files)) // so that those pointers stay good
		for _, f := range files {
			at := slices.IndexFunc(offers, sameVersion(f.offer))
			if at < 0 {
				at, offers = len(offers), append(offers, f.offer)
			}
			if offers[at].Content != f.offer.Content {
				return nil, fmt.Errorf("%s is not the %s that the channel has, which devices may have installed; "+
					"give it a new version", f.path, f.offer)
			}
			f.offer.To, f.offer.Halted = offers[at].To, offers[at].Halted
			offers[at], added = f.offer, append(added, &offers[at])
		}
		return offers, p.widen(ctx, added, to)
	}})
}

// Widen offers a version to more sites, if the gate agrees.
func (p Publisher) Widen(ctx context.Context, which Selector, to []channel.Cohort) (channel.Channel, error) {
	return p.applyTo(ctx, which.oneRollout, func(chosen []*channel.Offer) error {
		for _, offer := range chosen {
			if err := checkNotNarrower(*offer, to); err != nil {
				return err
			}
		}
		return p.widen(ctx, chosen, to)
	})
}

// Halt keeps a version from every site that has not begun to install it.
func (p Publisher) Halt(ctx context.Context, which Selector) (channel.Channel, error) {
	return p.applyTo(ctx, which.all, func(chosen []*channel.Offer) error {
		for _, offer := range chosen {
			offer.Halted = true
		}
		return nil
	})
}

// Resume undoes Halt, if the gate agrees.
func (p Publisher) Resume(ctx context.Context, which Selector) (channel.Channel, error) {
	return p.applyTo(ctx, which.oneRollout, func(chosen []*channel.Offer) error {
		var resumed []channel.Offer
		for _, offer := range chosen {
			if offer.Halted && len(offer.To) > 0 {
				resumed = append(resumed, *offer)
			}
			offer.Halted = false
		}
		return p.Gate.allow(ctx, resuming, resumed, p.Note)
	})
}

// Remove takes a version out of the channel, and deletes its files.
func (p Publisher) Remove(ctx context.Context, which Selector) (channel.Channel, error) {
	return p.apply(ctx, change{edit: func(offers []channel.Offer) ([]channel.Offer, error) {
		if _, err := which.oneRollout(offers); err != nil {
			return nil, err
		}
		return slices.DeleteFunc(offers, which.matches), nil
	}})
}

func (p Publisher) applyTo(
	ctx context.Context, choose func([]channel.Offer) ([]*channel.Offer, error), edit func([]*channel.Offer) error,
) (channel.Channel, error) {
	return p.apply(ctx, change{edit: func(offers []channel.Offer) ([]channel.Offer, error) {
		chosen, err := choose(offers)
		if err != nil {
			return nil, err
		}
		return offers, edit(chosen)
	}})
}

func (p Publisher) widen(ctx context.Context, offers []*channel.Offer, to []channel.Cohort) error {
	var underWay []channel.Offer
	for _, offer := range offers {
		wider := union(offer.To, to)
		switch {
		case reflect.DeepEqual(wider, offer.To):
			continue
		case offer.Halted:
			return fmt.Errorf("%s is halted; run `keelson-image publish resume` first", offer)
		case len(offer.To) > 0:
			underWay = append(underWay, *offer)
		}
		offer.To = wider
	}
	return p.Gate.allow(ctx, widening, underWay, p.Note)
}

// checkNotNarrower refuses what would look like a step back, and do nothing.
func checkNotNarrower(offer channel.Offer, to []channel.Cohort) error {
	for _, has := range offer.To {
		for _, wanted := range to {
			if maps.Equal(has.Labels, wanted.Labels) && wanted.Percent < has.Percent {
				return fmt.Errorf("%s already goes to %s, and a rollout cannot be narrowed; "+
					"to stop it, run `keelson-image publish halt`", offer, has)
			}
		}
	}
	return nil
}

// union leaves out each cohort that lies within another.
func union(cohorts, more []channel.Cohort) []channel.Cohort {
	cohorts = slices.Clone(cohorts)
	for _, next := range more {
		if !slices.ContainsFunc(cohorts, func(c channel.Cohort) bool { return within(next, c) }) {
			cohorts = append(slices.DeleteFunc(cohorts, func(c channel.Cohort) bool { return within(c, next) }), next)
		}
	}
	return cohorts
}

func within(inner, outer channel.Cohort) bool {
	for key, value := range outer.Labels {
		if own, has := inner.Labels[key]; !has || own != value {
			return false
		}
	}
	return inner.Percent <= outer.Percent
}

func sameVersion(a channel.Offer) func(channel.Offer) bool {
	return func(b channel.Offer) bool {
		return a.App == b.App && a.Board == b.Board && a.Arch == b.Arch && a.Version == b.Version
	}
}
