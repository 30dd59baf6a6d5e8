package fleet

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Print writes a table of the sites, then the devices that have a problem, worst last, and then the totals.
// So what matters most is on the screen when the rest has scrolled by.
func (s Status) Print(out io.Writer) error {
	if len(s.Sites) == 0 {
		_, err := fmt.Fprintln(out, `No device has reported to this server. On a device, "keelson report" says why.`)
		return err
	}
	buffered := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) } // Flush has the error
	row("SITE", "DEVICES", "STATE", "HEARD", "OS", "WANTED", "KUBERNETES", "APPS")
	for _, site := range s.Sites {
		oldest := slices.MinFunc(site.Devices, func(a, b Device) int { return a.LastSeen.Compare(b.LastSeen) })
		row(site.Name, fmt.Sprint(len(site.Devices)), string(site.State), brief(s.Time.Sub(oldest.LastSeen))+" ago",
			site.distinct(func(d Device) []string { return []string{d.OS} }),
			site.distinct(func(d Device) []string { return []string{d.Facts["channel_wanted"]} }),
			site.distinct(func(d Device) []string { return []string{d.Kubernetes} }), site.distinct(appsOf))
	}
	if troubled := s.troubled(); len(troubled) > 0 {
		row()
		row("SITE", "DEVICE", "STATE", "WHY")
		for _, d := range troubled {
			row(d.Site, d.Name, s.stateOf(d), d.Problem())
		}
	}
	row()
	row(s.totals())
	return cmp.Or(table.Flush(), buffered.Flush())
}

func appsOf(d Device) (apps []string) {
	for name, version := range d.Apps {
		apps = append(apps, name+"="+version)
	}
	return apps
}

// distinct lists the values that a site's devices have.
func (s Site) distinct(of func(Device) []string) string {
	var values []string
	for _, d := range s.Devices {
		values = append(values, of(d)...)
	}
	slices.Sort(values)
	values = slices.DeleteFunc(slices.Compact(values), func(value string) bool { return value == "" })
	return cmp.Or(strings.Join(values, ","), "-")
}

func (s Status) troubled() (troubled []Device) {
	for _, state := range states() {
		for _, site := range s.Sites {
			for _, d := range site.Devices {
				if d.State == state && d.Problem() != "" {
					troubled = append(troubled, d)
				}
			}
		}
	}
	return troubled
}

func (s Status) stateOf(d Device) string {
	switch d.State {
	case Silent:
		return "silent for " + brief(s.Time.Sub(d.LastSeen))
	case Stuck:
		return "stuck for " + brief(time.Duration(d.UnreadySeconds)*time.Second)
	}
	return string(d.State)
}

func (s Status) totals() string {
	byState, byOS, lacking := map[State]int{}, map[string]int{}, 0
	for _, site := range s.Sites {
		byState[site.State]++
		if site.State == Ready && slices.ContainsFunc(site.Devices, func(d Device) bool { return d.Problem() != "" }) {
			lacking++
		}
		for _, d := range site.Devices {
			byOS[cmp.Or(d.OS, "an unknown release")]++
		}
	}
	var sites, devices []string
	for _, state := range states() {
		if byState[state] > 0 {
			sites = append(sites, fmt.Sprint(byState[state], " ", state))
		}
	}
	if lacking > 0 { // the ready ones come first
		sites[0] += fmt.Sprintf(" (%d with a problem)", lacking)
	}
	for _, version := range slices.Sorted(maps.Keys(byOS)) {
		devices = append(devices, fmt.Sprint(byOS[version], " on ", version))
	}
	return fmt.Sprintf("Sites: %s. Devices: %s.", strings.Join(sites, ", "), strings.Join(devices, ", "))
}

// brief rounds a duration down, to one unit.
func brief(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}
