package channel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// outcome is how the site stands with something that the channel offers.
type outcome string

const (
	current    outcome = "current"
	halted     outcome = "halted"
	installing outcome = "installing"
	waiting    outcome = "waiting"
	// left means that a person has stopped it, or gone back from it.
	left outcome = "left"
	// unreachable is also for a channel that is forged, replayed or expired.
	unreachable outcome = "unreachable"
	failed      outcome = "failed"
)

func (o outcome) severity() int {
	return slices.Index([]outcome{current, halted, installing, waiting, left, unreachable, failed}, o)
}

type finding struct {
	Outcome outcome `json:"outcome"`
	Reason  string  `json:"reason"`
}

// result is what "keelson channel --json" prints.
type result struct {
	Channel string `json:"channel"`
	// Serial is 0 on a node that does not poll, or has never read the channel.
	Serial     int64             `json:"serial"`
	Site       string            `json:"site,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Percentile int               `json:"percentile,omitempty"`
	// DecidedBy names the node that acts for a cluster.
	DecidedBy string `json:"decidedBy,omitempty"`
	// Wanted is the release that the site is to run, and WantedApps has each app's as NAME=VERSION.
	Wanted     string   `json:"wanted,omitempty"`
	WantedApps []string `json:"wantedApps,omitempty"`
	// Outcome is that of the first of the findings, which is the worst.
	Outcome  outcome   `json:"outcome"`
	Findings []finding `json:"findings,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`

	// passedOver has the releases that are offered, and that the site will not take.
	passedOver []string
}

func (s *survey) note(kind outcome, format string, args ...any) {
	if found := (finding{kind, fmt.Sprintf(format, args...)}); !slices.Contains(s.result.Findings, found) {
		s.result.Findings = append(s.result.Findings, found)
	}
}

func (r *result) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r result) has(kind outcome) bool {
	return slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Outcome == kind })
}

// conclude completes the result, once the survey is over.
func (s *survey) conclude() result {
	switch problem := s.view.Problem; {
	case !s.isSet():
		s.result.warn("there is no channel to follow: set plugins.channel.url or stick_label")
	case problem != "" && s.view.Usable:
		s.result.warn("%s", problem)
	case problem != "":
		s.note(unreachable, "cannot use the channel %s: %s", s.Name, problem)
	}
	r := s.result
	r.Channel, r.Serial, r.DecidedBy, r.Outcome = s.Name, s.channel.Serial, s.decision.Node, current
	r.Wanted = cmp.Or(r.Wanted, s.standing.Release.Version)
	if site := s.site(); s.polls() || s.Site != "" { // a worker cannot know the default
		r.Site, r.Labels, r.Percentile = site.Name, site.Labels, site.Percentile()
	}
	slices.SortStableFunc(r.Findings, func(a, b finding) int { return b.Outcome.severity() - a.Outcome.severity() })
	if len(r.Findings) > 0 {
		r.Outcome = r.Findings[0].Outcome
	}
	return r
}

// status is always ready: no channel can keep a device from working.
func (s *survey) status() sdk.Status {
	r := s.conclude()
	status, reason := sdk.Status{Ready: true, Warnings: r.Warnings, RecheckIn: s.recheck}, ""
	detail := fmt.Sprintf("%s: nothing to install", r.Channel)
	for _, found := range slices.Backward(r.Findings) {
		if reason = found.Reason; found.Outcome.severity() >= left.severity() {
			status = status.WithWarning("%s", reason)
			detail = fmt.Sprintf("%s: %s", r.Channel, found.Outcome)
		} else {
			detail = fmt.Sprintf("%s: %s", r.Channel, reason)
		}
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		labels = append(labels, key+"="+r.Labels[key])
	}
	if s.install != nil {
		text, _ := json.Marshal(s.install) // it is plain data
		status = status.WithOutput(installOutput, string(text))
	}
	if !s.isSet() {
		return status
	}
	return status.WithOutput(sdk.OutputDetail, detail).
		WithReported("channel", r.Channel).WithReported("channel_site", r.Site).
		WithReported("channel_labels", strings.Join(labels, ",")).
		WithReported("channel_wanted", r.Wanted).WithReported("channel_wanted_apps", strings.Join(r.WantedApps, ",")).
		WithReported("channel_outcome", string(r.Outcome)).WithReported("channel_reason", reason)
}
