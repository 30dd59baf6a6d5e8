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

// A label that no site can have would make a rollout that silently goes nowhere.
var (
	validLabel = regexp.MustCompile(`^(\w[\w./-]*)=([\w.-]*)$`)
	validSite  = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)
)

// Cohorts returns none if the audience is empty.
func (a Audience) Cohorts() (cohorts []channel.Cohort, _ error) {
	for _, site := range a.Sites {
		if site = strings.TrimSpace(site); !validSite.MatchString(site) {
			return nil, fmt.Errorf("--site %.80q is not a site's name; write it as `keelson-image fleet status` does, "+
				"such as plant-7", site)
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
		match := validLabel.FindStringSubmatch(strings.TrimSpace(label))
		if match == nil {
			return nil, fmt.Errorf("--label %.80q is not KEY=VALUE, such as ring=first", label)
		}
		if other, has := labels[match[1]]; has && other != match[2] {
			return nil, fmt.Errorf("no site has both %s=%s and %s; give one now, and the other to "+
				"`keelson-image publish widen`", match[1], other, match[0])
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[match[1]] = match[2]
	}
	return labels, nil
}
