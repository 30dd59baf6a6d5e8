package publish

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk/private/channel"
)

// Audience is whom a command line names: the sites, and also a percentage of those that have all of the labels.
type Audience struct {
	// Percent is as typed. If it is empty, it is 100 with labels and otherwise 0.
	Percent string
	// Labels are each KEY=VALUE.
	Labels []string
	Sites  []string
}

// validSite is how `site new` writes a name. Another spelling would make a rollout that silently goes nowhere.
var validSite = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

// Cohorts returns none if the audience is empty.
func (a Audience) Cohorts() (cohorts []channel.Cohort, _ error) {
	for _, site := range a.Sites {
		if site = strings.TrimSpace(site); !validSite.MatchString(site) {
			return nil, fmt.Errorf("--site %.80q is not a site's name; write it as `keelson-image site new` does, "+
				"such as plant-7, or give any other as --label site=NAME", site)
		}
		cohorts = append(cohorts, channel.Cohort{Labels: map[string]string{channel.SiteLabel: site}, Percent: 100})
	}
	if a.Percent == "" && len(a.Labels) == 0 {
		return cohorts, nil
	}
	percent, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(cmp.Or(a.Percent, "100"), "%")))
	if err != nil || percent < 1 || percent > 100 {
		return nil, fmt.Errorf("--percent %.20q is not a whole number from 1 to 100", a.Percent)
	}
	labels, err := a.labels()
	return append(cohorts, channel.Cohort{Labels: labels, Percent: percent}), err
}

func (a Audience) labels() (labels map[string]string, _ error) {
	for _, label := range a.Labels {
		key, value, _ := strings.Cut(label, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); key == "" || value == "" {
			return nil, fmt.Errorf("--label %.80q is not KEY=VALUE, such as ring=first", label)
		}
		if other, has := labels[key]; has && other != value {
			return nil, fmt.Errorf("no site has both %s=%s and %s; give one now, and the other to "+
				"`keelson-image publish widen`", key, other, label)
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	return labels, nil
}
