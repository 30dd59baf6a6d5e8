package fleetreport

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The metrics. Each has the labels [LabelSite] and [LabelDevice]. Times are in seconds since 1970.
const (
	// MetricHeartbeat is the time of the report.
	MetricHeartbeat = "keelson_device_report_timestamp_seconds"
	// MetricDeadline is when the device counts as silent, unless it reports again.
	MetricDeadline = "keelson_device_deadline_timestamp_seconds"
	// MetricUnready is for how long the device has not been ready. It is 0 if, and only if, it is ready.
	MetricUnready = "keelson_device_unready_seconds"
	// MetricEvent is when what [LabelEvent] names last happened.
	MetricEvent = "keelson_device_event_timestamp_seconds"

	// The rest have their content in labels, so a change begins another series. Their value is that of
	// MetricHeartbeat, which tells the present series from those before it however far back a query looks.
	MetricInfo   = "keelson_device_info"
	MetricStatus = "keelson_device_status"
	MetricFacts  = "keelson_device_facts"
	MetricApp    = "keelson_device_app"
)

// The labels.
const (
	LabelName   = "__name__"
	LabelSite   = "site"
	LabelDevice = "device"

	LabelBoard      = "board"
	LabelOS         = "os"
	LabelKeelson    = "keelson"
	LabelKubernetes = "kubernetes"

	LabelSentence  = "sentence"
	LabelComponent = "component"
	LabelDetail    = "detail"

	LabelApp     = "app"
	LabelVersion = "version"
	LabelEvent   = "event"
)

type labels map[string]string

// point is one series' part of a report.
type point struct {
	labels labels
	value  int64
}

// String returns the samples as Prometheus shows them, a line each.
func (s Stamped) String() string {
	var lines []string
	for _, p := range s.points() {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(p.labels)) {
			if name != LabelName {
				pairs = append(pairs, fmt.Sprintf("%s=%q", name, p.labels[name]))
			}
		}
		lines = append(lines, fmt.Sprintf("%s{%s} %d\n", p.labels[LabelName], strings.Join(pairs, ","), p.value))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (s Stamped) points() (points []point) {
	r, now := s.Report, s.Time.Unix()
	add := func(metric string, value int64, own labels) {
		all := labels{}
		maps.Copy(all, own)
		all[LabelName], all[LabelSite], all[LabelDevice] = metric, r.Site, r.Device
		maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
		points = append(points, point{all, value})
	}
	var unready int64
	if !r.Ready {
		unready = max(1, int64(r.UnreadyFor/time.Second))
	}
	add(MetricHeartbeat, now, nil)
	add(MetricDeadline, s.Time.Add(silentAfter(r.Every)).Unix(), nil)
	add(MetricUnready, unready, nil)
	add(MetricInfo, now, labels{
		LabelBoard: r.Board, LabelOS: r.OS, LabelKeelson: r.Keelson, LabelKubernetes: r.Kubernetes,
	})
	add(MetricStatus, now, labels{LabelSentence: r.Sentence, LabelComponent: r.Component, LabelDetail: r.Detail})
	add(MetricFacts, now, r.Facts)
	for app, version := range r.Apps {
		add(MetricApp, now, labels{LabelApp: app, LabelVersion: version})
	}
	for event, when := range r.Events {
		add(MetricEvent, when.Unix(), labels{LabelEvent: event})
	}
	return points
}
