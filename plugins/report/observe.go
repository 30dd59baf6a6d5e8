package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fleetreport"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// maxFacts keeps their series under the 30 labels that hosted services allow.
	maxFacts = 24
	// maxValue and maxSentence are in bytes.
	maxValue, maxSentence = 200, 400
)

var (
	errNoName = errors.New("no report is sent until the node has its name, or plugins.report.device gives one")
	factName  = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)
)

// observe returns how the device stands, and a warning for each fact that is left out.
func observe(ctx context.Context, host *sdk.Host, c config) (fleetreport.Report, []string, error) {
	var overview wellknown.Overview
	text, err := host.Facts.Output(ctx, wellknown.Device, wellknown.OutputOverview)
	if err == nil {
		err = json.Unmarshal([]byte(text), &overview)
	}
	node, nodeErr := host.Facts.Output(ctx, sdk.Identity, sdk.OutputNodeName)
	kubernetes, versionErr := host.Facts.Output(ctx, wellknown.KubernetesVersion, sdk.OutputVersion)
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	if err := errors.Join(err, trialErr, sdk.IgnoreNotFound(nodeErr), sdk.IgnoreNotFound(versionErr)); err != nil {
		return fleetreport.Report{}, nil, err
	}
	device := cmp.Or(strings.TrimSpace(c.Device), strings.TrimSpace(c.Username), node)
	if device == "" {
		return fleetreport.Report{}, nil, errNoName
	}
	image, _ := upgrade.ReadRelease(host.Path(upgrade.ReleaseFile)) // an image that another tool made has none
	report := fleetreport.Report{
		Site: cmp.Or(strings.TrimSpace(c.Site), device), Device: device, Every: c.Every,
		Board: image.Board, OS: image.Version, Keelson: image.Keelson, Kubernetes: kubernetes,
		Ready: overview.Ready, Component: overview.Cause,
		Sentence: fleetreport.Plain(overview.Sentence, maxSentence), Detail: fleetreport.Plain(overview.Detail, maxSentence),
	}
	warnings := addFacts(&report, overview.Reported, time.Now())
	if onTrial { // the slots' plugin is busy with it, and publishes nothing until it ends
		report.Facts[wellknown.FactUpgradePhase] = string(upgrade.Trial)
		report.Facts[wellknown.FactUpgradeVersion] = image.Version
	}
	return report, warnings, nil
}

// addFacts sorts what components have published into apps, events and plain facts.
func addFacts(report *fleetreport.Report, reported map[string]string, now time.Time) (warnings []string) {
	report.Apps, report.Facts, report.Events = map[string]string{}, map[string]string{}, map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(reported)) {
		value := fleetreport.Plain(reported[name], maxValue)
		leaveOut := func(why string) {
			warnings = append(warnings, fmt.Sprintf("the fact %.70q is not reported, since %s", name, why))
		}
		app, isApp := strings.CutPrefix(name, wellknown.ReportedApp)
		event, isEvent := strings.CutSuffix(name, "_time")
		when, notTime := time.Parse(time.RFC3339, value)
		switch {
		case isApp:
			report.Apps[fleetreport.Plain(app, maxValue)] = value
		case !factName.MatchString(name):
			leaveOut("a name must have lower-case letters, digits and underscores")
		case slices.Contains([]string{fleetreport.LabelSite, fleetreport.LabelDevice, "job", "instance"}, name):
			leaveOut("that name is reserved")
		case len(report.Facts)+len(report.Events) == maxFacts:
			leaveOut(fmt.Sprintf("a report has at most %d", maxFacts))
		case !isEvent:
			report.Facts[name] = value
		case notTime != nil:
			leaveOut("its value is not a time in RFC 3339")
		case !when.After(now): // or else the clock is behind, and its age is unknown
			// This has a reading of the monotonic clock, from which the server's time follows.
			report.Events[event] = now.Add(when.Sub(now))
		}
	}
	return warnings
}
