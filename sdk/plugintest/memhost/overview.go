package memhost

import (
	"cmp"
	"encoding/json"
	"strings"

	"keelson.dev/keelson/sdk/private/wellknown"
)

// overview makes the host's own output of the readiness and the other outputs. The caller has the lock.
func (f *Facts) overview() (string, error) {
	overview := wellknown.Overview{
		Ready: f.readiness.Ready, Sentence: cmp.Or(f.readiness.Reason, "ready"), Reported: map[string]string{},
	}
	for published, value := range f.outputs {
		if name, isFact := strings.CutPrefix(published.key, wellknown.ReportedPrefix); isFact && value != "" {
			overview.Reported[name] = value
		}
	}
	text, err := json.Marshal(overview)
	return string(text), err
}
