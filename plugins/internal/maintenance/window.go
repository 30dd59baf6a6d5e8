// Package maintenance says when a site may be disturbed.
package maintenance

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// ClockLayout is that of a window's start and end.
const ClockLayout = "15:04"

// Window is when a node may be drained and rebooted.
type Window struct {
	Start    string   `json:"start"`
	End      string   `json:"end"`
	Days     []string `json:"days,omitempty"`
	TimeZone string   `json:"timeZone,omitempty"`
}

// Next returns when the window next opens, or a time up to now if it is open.
func (w Window) Next(now time.Time) (time.Time, error) {
	opens, _, err := w.Span(now)
	return opens, err
}

// Span is [Window.Next], and also returns when it then closes. Its errors name the fields of an OSUpgrade.
func (w Window) Span(now time.Time) (opens, closes time.Time, _ error) {
	zone, err := time.LoadLocation(w.TimeZone)
	if err != nil || zone == time.Local {
		return opens, closes, fmt.Errorf("spec.window.timeZone %q is unknown: use a name such as Europe/Berlin", w.TimeZone)
	}
	start, startErr := time.Parse(ClockLayout, w.Start)
	end, endErr := time.Parse(ClockLayout, w.End)
	if err := errors.Join(startErr, endErr); err != nil {
		return opens, closes, fmt.Errorf("spec.window needs times such as 22:00: %w", err)
	}
	overnight := 0
	if !end.After(start) {
		overnight = 1
	}
	year, month, today := now.In(zone).Date()
	// Yesterday's may still be open. Two weeks, since summer time may swallow one.
	for day := today - 1; day <= today+14; day++ {
		weekday := time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Format("Mon")
		opens = time.Date(year, month, day, start.Hour(), start.Minute(), 0, 0, zone)
		closes = time.Date(year, month, day+overnight, end.Hour(), end.Minute(), 0, 0, zone)
		if (len(w.Days) == 0 || slices.Contains(w.Days, weekday)) && now.Before(closes) && opens.Before(closes) {
			return opens, closes, nil
		}
	}
	return time.Time{}, time.Time{}, errors.New("spec.window.days names no day: use Mon to Sun")
}

// Closed says why the window is closed, or is empty. passed is a time that is known to have passed.
func (w Window) Closed(now, passed time.Time) string {
	// A device without a battery boots in the past. The hour is for clocks that merely differ.
	if now.Before(passed.Add(-time.Hour)) {
		return "waiting for the node's clock to be set: it is too far behind to tell when the maintenance window opens"
	}
	switch opens, err := w.Next(now); {
	case err != nil:
		return err.Error()
	case opens.After(now):
		return "waiting for the maintenance window, which opens on " + opens.Format("Mon 2006-01-02 at 15:04 MST")
	}
	return ""
}
