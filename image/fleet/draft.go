package fleet

import (
	"time"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

// draft is a device that is being put together from its series.
type draft struct {
	Device
	deadline time.Time
}

func newDraft(k key, heartbeat int64) *draft {
	return &draft{Device: Device{
		Site: fleetreport.Plain(k.site, maxText), Name: fleetreport.Plain(k.device, maxText),
		LastSeen: time.Unix(heartbeat, 0).UTC(), Apps: map[string]string{},
	}}
}

func (d *draft) take(metric string, s sample) {
	switch {
	case metric == fleetreport.MetricDeadline:
		d.deadline = time.Unix(s.seconds(), 0)
	case metric == fleetreport.MetricUnready:
		d.UnreadySeconds = s.seconds()
	case metric == fleetreport.MetricEvent:
		if s.Labels[fleetreport.LabelEvent] == "backup" {
			d.LastBackup = time.Unix(s.seconds(), 0).UTC()
		}
	case s.seconds() < d.LastSeen.Unix(): // these labels are from an earlier report
	case metric == fleetreport.MetricInfo:
		d.Board, d.OS = s.text(fleetreport.LabelBoard), s.text(fleetreport.LabelOS)
		d.Keelson, d.Kubernetes = s.text(fleetreport.LabelKeelson), s.text(fleetreport.LabelKubernetes)
	case metric == fleetreport.MetricStatus:
		d.Sentence, d.Detail = s.text(fleetreport.LabelSentence), s.text(fleetreport.LabelDetail)
		d.Component = s.text(fleetreport.LabelComponent)
	case metric == fleetreport.MetricApp:
		d.Apps[s.text(fleetreport.LabelApp)] = s.text(fleetreport.LabelVersion)
	case metric == fleetreport.MetricFacts:
		d.Facts = map[string]string{}
		for name := range s.Labels {
			if name != fleetreport.LabelName && name != fleetreport.LabelSite && name != fleetreport.LabelDevice {
				d.Facts[fleetreport.Plain(name, maxText)] = s.text(name)
			}
		}
	}
}
