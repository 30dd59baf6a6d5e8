package status

import (
	"context"
	"slices"
	"strings"

	"keelson.dev/keelson/host/operator/logs"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Overview tells a plugin how the device stands. The caller is called again when a state or an output changes.
// Its sentences quote other programs and leave the device, so known secrets are taken out of them.
func (r *Reporter) Overview(ctx context.Context) wellknown.Overview {
	r.NoteRead(ctx)
	// The summary's changes are coalesced, so a state that lasts only a moment can be read here and never announced.
	// The caller's own, while it is applied again, is one.
	for name := range r.Running.Latest().Tasks {
		r.Running.Scheduler.Status(ctx, name)
	}
	v, device := r.Brief()
	scrub := r.scrubberFor(v.Snapshot)
	for i := range device.Components {
		// This comes before a sentence is cut to its length, which could leave half a secret.
		c := &device.Components[i]
		c.Message, c.LastFailure = scrub(c.Message), scrub(c.LastFailure)
	}
	device.Fault = scrub(device.Fault)
	device.Conclude()
	cause, sentence := device.Cause()
	overview := wellknown.Overview{
		Ready: device.Ready, Sentence: device.Summary, Cause: cause, Reported: map[string]string{},
	}
	if device.Ready && v.Fallback != nil {
		overview.Detail = scrub(v.Fallback.Warning)
	} else if device.Ready {
		overview.Detail = sentence
	}
	for _, component := range slices.Backward(device.Components) {
		for key, value := range r.Running.Scheduler.Outputs(ctx, component.Name) {
			if name, isFact := strings.CutPrefix(key, wellknown.ReportedPrefix); isFact && value != "" {
				// Other facts are compared with names and versions, which a guess at a secret must not change.
				if strings.HasSuffix(name, "_reason") {
					value = scrub(value)
				}
				overview.Reported[name] = value
			}
		}
	}
	return overview
}

// scrubber is kept, since finding a config's secrets reads every schema, and a boot has many overviews.
type scrubber struct {
	of    *catalog.Snapshot
	scrub func(string) string
}

func (r *Reporter) scrubberFor(snapshot *catalog.Snapshot) func(string) string {
	if snapshot == nil {
		return logs.Scrubber(nil)
	}
	kept := r.scrubber.Load()
	if kept == nil || kept.of != snapshot {
		kept = &scrubber{snapshot, logs.Scrubber(snapshot.Config.Secrets(snapshot.Schemas()))}
		r.scrubber.Store(kept)
	}
	return kept.scrub
}
