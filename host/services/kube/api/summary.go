package api

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Summarise makes one line of the failures of several calls. It is permanent
// only if all are, since trying again soon may cure the others.
func Summarise(failures []error) error {
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	}
	const shown = 3
	var texts []string
	for _, failure := range failures[:min(shown, len(failures))] {
		texts = append(texts, failure.Error())
	}
	if len(failures) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(failures)-shown))
	}
	summary := errors.New(strings.Join(texts, "; "))
	if slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, sdk.ErrPermanent) }) {
		return summary
	}
	return sdk.Permanent(summary)
}
