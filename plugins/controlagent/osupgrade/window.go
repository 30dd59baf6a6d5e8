package osupgrade

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const clockLayout = "15:04"

// Window is when a node may be drained and rebooted.
type Window struct {
	Start    string   `json:"start"`
	End      string   `json:"end"`
	Days     []string `json:"days,omitempty"`
	TimeZone string   `json:"timeZone,omitempty"`
}

// Next returns when the window next opens, or a time up to now if it is open.
func (w Window) Next(now time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(w.TimeZone)
	if err != nil || zone == time.Local {
		return time.Time{}, fmt.Errorf("spec.window.timeZone %q is unknown: use a name such as Europe/Berlin", w.TimeZone)
	}
	start, startErr := time.Parse(clockLayout, w.Start)
	end, endErr := time.Parse(clockLayout, w.End)
	if err := errors.Join(startErr, endErr); err != nil {
		return time.Time{}, fmt.Errorf("spec.window needs times such as 22:00: %w", err)
	}
	overnight := 0
	if !end.After(start) {
		overnight = 1
	}
	year, month, today := now.In(zone).Date()
	// Yesterday's may still be open. Two weeks, since summer time may swallow one.
	for day := today - 1; day <= today+14; day++ {
		weekday := time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Format("Mon")
		opens := time.Date(year, month, day, start.Hour(), start.Minute(), 0, 0, zone)
		closes := time.Date(year, month, day+overnight, end.Hour(), end.Minute(), 0, 0, zone)
		if (len(w.Days) == 0 || slices.Contains(w.Days, weekday)) && now.Before(closes) && opens.Before(closes) {
			return opens, nil
		}
	}
	return time.Time{}, errors.New("spec.window.days names no day: use Mon to Sun")
}

// Closed says why the window is closed. It is empty if it is open or there is none.
func (u Upgrade) Closed(now time.Time) string {
	if u.Spec.Window == nil {
		return ""
	}
	// A device without a battery boots in the past. The hour is for clocks that merely differ.
	if now.Before(u.CreationTimestamp.Add(-time.Hour)) {
		return "waiting for the node's clock to be set: it is too far behind to tell when the maintenance window opens"
	}
	switch opens, err := u.Spec.Window.Next(now); {
	case err != nil:
		return err.Error()
	case opens.After(now):
		return "waiting for the maintenance window, which opens on " + opens.Format("Mon 2006-01-02 at 15:04 MST")
	}
	return ""
}
