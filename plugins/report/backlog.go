package report

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fleetreport"
)

const (
	backlogFile = sdk.StateDir + "/report/backlog.json"
	// maxBacklog is nearly three days of heartbeats.
	maxBacklog = 200
)

// backlog has the reports that have not arrived, oldest first.
type backlog struct {
	entries []entry
	// loaded means that the file has been read, and saved that there is one.
	loaded, saved bool
}

// entry is a report of this process, or one from the file.
type entry struct {
	report fleetreport.Report
	// taken is by the monotonic clock. One from the file has dated in its place, by the server's.
	taken, dated time.Time
}

func (e entry) stamped(clock *serverClock) fleetreport.Stamped {
	if e.taken.IsZero() {
		return fleetreport.Stamped{Time: e.dated, Report: e.report}
	}
	return clock.stamp(e.taken, e.report)
}

// load takes a damaged file for an empty one: it has only history, which must not keep the present from being sent.
func (b *backlog) load(file string) {
	if b.loaded {
		return
	}
	var saved []fleetreport.Stamped
	data, err := os.ReadFile(file)
	if b.loaded, b.saved = true, err == nil; json.Unmarshal(data, &saved) == nil {
		for _, s := range saved {
			b.entries = append(b.entries, entry{report: s.Report, dated: s.Time})
		}
	}
}

// add keeps a report that is a change or a heartbeat, and not a mere retry.
func (b *backlog) add(next entry) {
	if len(b.entries) > 0 {
		last := b.entries[len(b.entries)-1]
		if compare(last.report, next.report) == unchanged && next.taken.Sub(last.taken) < next.report.Every {
			return
		}
	}
	b.entries = append(b.entries, next)
	b.entries = slices.Delete(b.entries, 0, max(0, len(b.entries)-maxBacklog))
}

// save needs the server's time, since no other means anything in the next boot.
func (b *backlog) save(file string, clock *serverClock) error {
	var all []fleetreport.Stamped
	for _, e := range b.entries {
		all = append(all, e.stamped(clock))
	}
	data, err := json.Marshal(all)
	if err != nil {
		return err
	}
	b.saved = true
	return durable.WriteFile(file, data, 0o600)
}

// take returns the entries from before a time, and a function that forgets them.
func (b *backlog) take(before time.Time, clock *serverClock) (batch []fleetreport.Stamped, forget func()) {
	for _, e := range b.entries {
		s := e.stamped(clock)
		if !s.Time.Before(before) {
			break
		}
		batch = append(batch, s)
	}
	return batch, func() { b.entries = slices.Delete(b.entries, 0, len(batch)) }
}

// clear forgets the rest, which can only be from a future that the server has since taken back.
func (b *backlog) clear(file string) error {
	if b.entries = nil; !b.saved {
		return nil
	}
	b.saved = false
	return durable.Remove(file)
}
