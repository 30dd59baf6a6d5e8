// Package fleet reads what devices have reported to a Prometheus-compatible server.
package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade"
)

// stuckAfter is longer than a first boot on a slow board. The alert rules have the same.
const stuckAfter = 10 * time.Minute

// Status is the whole fleet's. All its texts are single lines that are safe to print.
type Status struct {
	// Time is the server's.
	Time  time.Time `json:"time"`
	Sites []Site    `json:"sites"`
}

// Site is the devices that report one site's name.
type Site struct {
	Name string `json:"name"`
	// State is that of its worst device.
	State   State    `json:"state"`
	Devices []Device `json:"devices"`
}

// Device is a device's last report, however old that is.
type Device struct {
	Site     string    `json:"site"`
	Name     string    `json:"name"`
	State    State     `json:"state"`
	LastSeen time.Time `json:"lastSeen"`

	Board      string            `json:"board,omitempty"`
	OS         string            `json:"os,omitempty"`
	Keelson    string            `json:"keelson,omitempty"`
	Kubernetes string            `json:"kubernetes,omitempty"`
	Apps       map[string]string `json:"apps,omitempty"`

	Ready bool `json:"ready"`
	// UnreadySeconds lasts until now, unless the device is silent.
	UnreadySeconds int64 `json:"unreadySeconds,omitempty"`
	// Sentence is that of "keelson why". Component is the root cause, and Detail says what a ready device lacks.
	Sentence  string `json:"sentence"`
	Component string `json:"component,omitempty"`
	Detail    string `json:"detail,omitempty"`

	Facts      map[string]string `json:"facts,omitempty"`
	LastBackup time.Time         `json:"lastBackup,omitzero"`
}

// State says in a word how a device stands.
type State string

// The states.
const (
	Ready State = "ready"
	// Starting devices have not been ready for a short while.
	Starting State = "starting"
	// Failed devices have refused the last release or app that they were given, or have gone back from it.
	Failed State = "failed"
	// Stuck devices have not been ready for ten minutes.
	Stuck State = "stuck"
	// Silent devices have missed two heartbeats.
	Silent State = "silent"
)

// states lists them from best to worst.
func states() []State { return []State{Ready, Starting, Failed, Stuck, Silent} }

func (d *Device) judge(now, deadline time.Time) {
	// A device reports when it gets ready, so one that has not said so still is not.
	if d.Ready = d.UnreadySeconds == 0; !d.Ready && !now.After(deadline) {
		d.UnreadySeconds += max(0, now.Unix()-d.LastSeen.Unix())
	}
	switch {
	case now.After(deadline):
		d.State = Silent
	case d.Stuck():
		d.State = Stuck
	case d.failure() != "":
		d.State = Failed
	case !d.Ready:
		d.State = Starting
	default:
		d.State = Ready
	}
}

// Stuck says whether the device has not been ready for too long.
func (d *Device) Stuck() bool { return d.UnreadySeconds >= int64(stuckAfter.Seconds()) }

// failure says what became of a version that did not work, if there is one.
func (d *Device) failure() string {
	if d.Facts["channel_outcome"] == "failed" {
		return cmp.Or(d.Facts["channel_reason"], "a version from its channel has failed")
	}
	release := upgrade.Status{
		Phase:   upgrade.Phase(d.Facts[wellknown.FactUpgradePhase]),
		Version: d.Facts[wellknown.FactUpgradeVersion], Reason: d.Facts[wellknown.FactUpgradeReason],
	}
	if release.Phase.Failed() {
		return "release " + release.String()
	}
	return ""
}

// Problem says in one line what is wrong with the device, or what it waits for. It is empty if all is well.
func (d *Device) Problem() string {
	parts := []string{d.failure(), d.Detail}
	if !d.Ready {
		parts[1] = d.Sentence
	}
	// Such a device works, but will not get what is published.
	if outcome := d.Facts["channel_outcome"]; outcome == "unreachable" || outcome == "left" {
		parts = append(parts, cmp.Or(d.Facts["channel_reason"], "it does not follow its channel"))
	}
	if backup := d.Facts["backup"]; backup == "overdue" || backup == "failed" {
		parts = append(parts, "backup "+backup)
	}
	problem := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
	if d.State == Silent {
		return fmt.Sprintf("last heard at %s: %s", d.LastSeen.Format("2006-01-02 15:04 MST"), cmp.Or(problem, "ready"))
	}
	return problem
}

func groupBySite(devices []Device) []Site {
	slices.SortFunc(devices, func(a, b Device) int {
		return cmp.Or(strings.Compare(a.Site, b.Site), strings.Compare(a.Name, b.Name))
	})
	sites, order := []Site{}, states()
	for _, d := range devices {
		if len(sites) == 0 || sites[len(sites)-1].Name != d.Site {
			sites = append(sites, Site{Name: d.Site, State: Ready})
		}
		site := &sites[len(sites)-1]
		if site.Devices = append(site.Devices, d); slices.Index(order, d.State) > slices.Index(order, site.State) {
			site.State = d.State
		}
	}
	return sites
}
