// Package fleetreport has what a device tells its fleet's monitoring, and sends it by Prometheus remote write.
// The report plugin writes these series. "keelson-image fleet", the alert rules and the dashboard read them.
package fleetreport

import (
	"strings"
	"time"
	"unicode"
)

// DefaultEvery is the time between heartbeats. Each can take 10 kB, mostly for TLS, and a day is to take under 1 MB.
const DefaultEvery = 20 * time.Minute

// Report is how a device stands at one moment.
type Report struct {
	Site   string `json:"site"`
	Device string `json:"device"`
	// Every is the time until the next report, at the latest.
	Every time.Duration `json:"every"`

	Board      string `json:"board,omitempty"`
	OS         string `json:"os,omitempty"`
	Keelson    string `json:"keelson,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Apps has each app's version.
	Apps map[string]string `json:"apps,omitempty"`

	Ready bool `json:"ready"`
	// UnreadyFor counts from the host's start at the earliest.
	UnreadyFor time.Duration `json:"unreadyFor,omitempty"`
	// Sentence is that of "keelson why". Component is the root cause, and Detail says what a ready device lacks.
	Sentence  string `json:"sentence"`
	Component string `json:"component,omitempty"`
	Detail    string `json:"detail,omitempty"`

	// Facts are from plugins. Each name must be fit for a label.
	Facts map[string]string `json:"facts,omitempty"`
	// Events says when things last happened, such as "backup".
	Events map[string]time.Time `json:"events,omitempty"`
}

// Stamped is a report with its time, which is by the server's clock.
type Stamped struct {
	Time   time.Time `json:"time"`
	Report Report    `json:"report"`
}

// silentAfter allows for one lost heartbeat, and for the next being late.
func silentAfter(every time.Duration) time.Duration { return every*5/2 + 10*time.Second }

// Plain returns a text as one line of about limit bytes at most, with nothing that a terminal would obey.
func Plain(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
}
