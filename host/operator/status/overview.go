package status

import (
	"context"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/wellknown"
)

// Overview tells a plugin how the device stands. The caller is called again when a state or an output changes.
func (r *Reporter) Overview(ctx context.Context) wellknown.Overview {
	r.NoteRead(ctx)
	// The summary's changes are coalesced, so a state that lasts only a moment can be read here and never announced.
	// The caller's own, while it is applied again, is one.
	for name := range r.Running.Latest().Tasks {
		r.Running.Scheduler.Status(ctx, name)
	}
	v, device := r.Brief()
	cause, sentence := device.Cause()
	overview := wellknown.Overview{
		Ready: device.Ready, Sentence: device.Summary, Cause: cause, Reported: map[string]string{},
	}
	if device.Ready && v.Fallback != nil {
		overview.Detail = v.Fallback.Warning
	} else if device.Ready {
		overview.Detail = sentence
	}
	for _, component := range slices.Backward(device.Components) {
		for key, value := range r.Running.Scheduler.Outputs(ctx, component.Name) {
			if name, isFact := strings.CutPrefix(key, wellknown.ReportedPrefix); isFact && value != "" {
				overview.Reported[name] = value
			}
		}
	}
	return overview
}
