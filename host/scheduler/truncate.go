package scheduler

import (
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
)

// What a task says is logged and sent to every watcher, so it has limits.
const (
	maxText     = 2000
	maxWarnings = 20
	maxOutputs  = 64 << 10
)

// bounded cuts an answer down to the limits.
func bounded(status sdk.Status, err error) (sdk.Status, error) {
	size := 0
	for key, value := range status.Outputs {
		size += len(key) + len(value)
	}
	if size > maxOutputs {
		return sdk.Status{}, fmt.Errorf("its outputs have %d bytes; the limit is %d", size, maxOutputs)
	}
	if token := status.Token(); len(token) > maxText {
		// A change beyond the cut is progress too.
		status.Progress = fmt.Sprintf("%s %.16s", shorten(token), sdk.Fingerprint([]byte(token)))
	}
	var warnings []string
	for _, warning := range status.Warnings[:min(len(status.Warnings), maxWarnings)] {
		warnings = append(warnings, shorten(warning))
	}
	status.Message, status.Warnings = shorten(status.Message), warnings
	if err != nil && len(err.Error()) > maxText {
		err = errors.New(shorten(err.Error()))
	}
	return status, err
}

func shorten(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
