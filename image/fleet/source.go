package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

const (
	// Variable is the environment variable that has a [Source]'s URL.
	Variable = "KEELSON_PROMETHEUS"
	// DefaultSince is for how long a silent device is remembered.
	DefaultSince = 30 * 24 * time.Hour

	// recent contains the last report of nearly every device that is not silent.
	recent = 45 * time.Minute
	// namesPerQuery bounds the size of a query that names its devices.
	namesPerQuery = 1000
)

// Source is a server that devices report to.
type Source struct {
	// URL is what comes before /api/v1/query. It may have a user and a password.
	URL string
	// Since leaves out devices that have been silent for longer. Zero means [DefaultSince].
	Since time.Duration
}

// key is a device's two labels, as it has sent them.
type key struct{ site, device string }

func keyOf(labels map[string]string) key {
	return key{labels[fleetreport.LabelSite], labels[fleetreport.LabelDevice]}
}

// heard says when devices last reported, in seconds since 1970.
type heard map[key]int64

// Status reads each device's last report.
//
// A look back over weeks would read every heartbeat of every device. So it looks at the recent ones, asks the index
// who else there is, and looks further back only for those.
func (s Source) Status(ctx context.Context) (Status, error) {
	server, err := newAPI(s.URL)
	if err != nil {
		return Status{}, err
	}
	now, err := server.now(ctx)
	if err != nil {
		return Status{}, err
	}
	all := span{now.Add(-cmp.Or(s.Since, DefaultSince)), now}
	lately := span{now.Add(-min(recent, now.Sub(all.from))), now}
	known, err := server.series(ctx, fleetreport.MetricHeartbeat, all)
	if err != nil {
		return Status{}, err
	}
	active, err := server.heartbeats(ctx, "", lately)
	if err != nil {
		return Status{}, err
	}
	devices, err := server.reports(ctx, active, "", lately, now)
	if err != nil {
		return Status{}, err
	}
	var missing []key
	for _, labels := range known {
		if _, isActive := active[keyOf(labels)]; !isActive {
			missing = append(missing, keyOf(labels))
		}
	}
	atOnce := namesPerQuery
	if len(missing) > max(len(active), atOnce) {
		atOnce = len(missing) // as after an outage of the server, when reading all costs less than naming them
	}
	for some := range slices.Chunk(missing, atOnce) {
		quiet, err := server.lastReports(ctx, some, all)
		if err != nil {
			return Status{}, err
		}
		devices = append(devices, quiet...)
	}
	return Status{Time: now.Truncate(time.Second), Sites: groupBySite(devices)}, nil
}

// lastReports reads those of devices that have sent none lately.
func (a api) lastReports(ctx context.Context, wanted []key, within span) (devices []Device, _ error) {
	found, err := a.heartbeats(ctx, matching(wanted), within)
	if err != nil {
		return nil, err
	}
	// Devices that fell silent on one day share their queries, which then read no more than that day.
	const secondsPerDay = 24 * 60 * 60
	byDay := map[int64]heard{}
	for _, k := range wanted {
		if when, has := found[k]; has {
			delete(found, k) // the index lists it twice if a proxy's labels have changed
			if byDay[when/secondsPerDay] == nil {
				byDay[when/secondsPerDay] = heard{}
			}
			byDay[when/secondsPerDay][k] = when
		}
	}
	for _, some := range byDay {
		times := slices.Collect(maps.Values(some))
		around := span{time.Unix(slices.Min(times), 0), time.Unix(slices.Max(times)+1, 0)}
		read, err := a.reports(ctx, some, matching(slices.Collect(maps.Keys(some))), around, within.to)
		if err != nil {
			return nil, err
		}
		devices = append(devices, read...)
	}
	return devices, nil
}

// matching returns the label matchers for some devices. They may match others too.
func matching(devices []key) string {
	if len(devices) > namesPerQuery {
		return ""
	}
	var sites, names []string
	for _, k := range devices {
		sites, names = append(sites, regexp.QuoteMeta(k.site)), append(names, regexp.QuoteMeta(k.device))
	}
	anyOf := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "|")
	}
	return fmt.Sprintf("{%s=~%q,%s=~%q}", fleetreport.LabelSite, anyOf(sites), fleetreport.LabelDevice, anyOf(names))
}

func (a api) heartbeats(ctx context.Context, matchers string, within span) (heard, error) {
	samples, err := a.last(ctx, fleetreport.MetricHeartbeat+matchers, within)
	found := heard{}
	for _, s := range samples {
		found[keyOf(s.Labels)] = max(found[keyOf(s.Labels)], s.seconds())
	}
	return found, err
}

// reports reads the rest of the reports whose heartbeats are known.
func (a api) reports(ctx context.Context, of heard, matchers string, within span, now time.Time) ([]Device, error) {
	metrics := []string{
		fleetreport.MetricDeadline, fleetreport.MetricUnready, fleetreport.MetricEvent,
		fleetreport.MetricInfo, fleetreport.MetricStatus, fleetreport.MetricFacts, fleetreport.MetricApp,
	}
	answers := make([][]sample, len(metrics))
	queries, ctx := errgroup.WithContext(ctx)
	for i, metric := range metrics {
		queries.Go(func() (err error) {
			answers[i], err = a.last(ctx, metric+matchers, within)
			return err
		})
	}
	if err := queries.Wait(); err != nil {
		return nil, err
	}
	drafts := make(map[key]*draft, len(of))
	for k, when := range of {
		drafts[k] = newDraft(k, when)
	}
	for i, samples := range answers {
		// A report may have arrived since the heartbeats were read. The newest comes last, and so counts.
		slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.seconds(), b.seconds()) })
		for _, s := range samples {
			if d := drafts[keyOf(s.Labels)]; d != nil {
				d.take(metrics[i], s)
			}
		}
	}
	devices := make([]Device, 0, len(drafts))
	for _, d := range drafts {
		d.judge(now, d.deadline)
		devices = append(devices, d.Device)
	}
	return devices, nil
}
