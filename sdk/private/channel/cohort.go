package channel

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SiteLabel is the label that every site has, with its name as the value.
const SiteLabel = "site"

// Site is what decides which cohorts a site is in. All of its nodes must give the same.
type Site struct {
	Name   string
	Labels map[string]string
}

// Percentile is the lowest percentage that includes the site, from 1 to 100. It depends on nothing but the name, so
// the same sites go first with every version, and none drops out as a percentage grows. It must never change.
func (s Site) Percentile() int {
	sum := sha256.Sum256([]byte("keelson-cohort/1 " + s.Name))
	return int(binary.BigEndian.Uint64(sum[:])%100) + 1
}

// Cohort is a percentage of the sites that have all of some labels.
type Cohort struct {
	Labels  map[string]string `json:"labels,omitempty"`
	Percent int               `json:"percent"`
}

// Includes reports whether the site is in the cohort.
func (c Cohort) Includes(site Site) bool {
	for key, want := range c.Labels {
		value, has := site.Labels[key]
		if key == SiteLabel {
			value, has = site.Name, true
		}
		if !has || value != want {
			return false
		}
	}
	return site.Percentile() <= c.Percent
}

// String describes the cohort, as in "10% of sites with region=north".
func (c Cohort) String() string {
	if name, named := c.Labels[SiteLabel]; named && len(c.Labels) == 1 && c.Percent == 100 {
		return "the site " + name
	}
	text := "all sites"
	if c.Percent < 100 {
		text = fmt.Sprintf("%d%% of sites", c.Percent)
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		labels = append(labels, key+"="+c.Labels[key])
	}
	if len(labels) > 0 {
		text += " with " + strings.Join(labels, ",")
	}
	return text
}

// Includes reports whether the site is in one of the offer's cohorts, halted or not.
func (o Offer) Includes(site Site) bool {
	return slices.ContainsFunc(o.To, func(c Cohort) bool { return c.Includes(site) })
}
