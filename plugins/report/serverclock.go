package report

import (
	"time"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

// tolerance is more than an HTTP date and a slow link can be off by. Following those would reorder close reports.
const tolerance = 5 * time.Second

// serverClock tells the server's time from the device's monotonic clock. The device's calendar is never used:
// Prometheus refuses a sample that is an hour old, and one from the future can make it refuse every other device's.
type serverClock struct {
	// local and server are one moment. They are zero until the server has answered.
	local, server time.Time
}

func (c *serverClock) known() bool { return !c.server.IsZero() }

func (c *serverClock) at(local time.Time) time.Time { return c.server.Add(local.Sub(c.local)) }

// set takes the date of an answer that has just come.
func (c *serverClock) set(now, date time.Time) {
	if !date.IsZero() && (!c.known() || c.at(now).Sub(date).Abs() > tolerance) {
		c.local, c.server = now, date
	}
}

func (c *serverClock) stamp(taken time.Time, report fleetreport.Report) fleetreport.Stamped {
	events := map[string]time.Time{}
	for event, when := range report.Events {
		events[event] = c.at(when)
	}
	report.Events = events
	return fleetreport.Stamped{Time: c.at(taken), Report: report}
}
