package channel

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/upgrade"
)

func TestASiteStaysInItsCohortAsThePercentageGrows(t *testing.T) {
	const sites = 5000
	var joined [101]int
	for i := range sites {
		site, in := Site{Name: fmt.Sprint("store-", i)}, false
		for percent := range 101 {
			now := Cohort{Percent: percent}.Includes(site)
			if in && !now {
				t.Fatalf("%s drops out at %d%%", site.Name, percent)
			}
			if in = now; in {
				joined[percent]++
			}
		}
	}
	if joined[0] != 0 || joined[100] != sites {
		t.Errorf("0%% is %d sites, and 100%% is %d", joined[0], joined[100])
	}
	for percent, count := range joined {
		if off := count*100/sites - percent; off < -3 || off > 3 {
			t.Errorf("%d%% is %d of %d sites", percent, count, sites)
		}
	}
}

// Devices on different releases, and the publisher, must agree.
func TestPercentilesNeverChange(t *testing.T) {
	for name, want := range map[string]int{"berlin": 76, "kiosk-7": 37} {
		if got := (Site{Name: name}).Percentile(); got != want {
			t.Errorf("%s is at %d, want %d", name, got, want)
		}
	}
}

func TestACohortNeedsAllOfItsLabels(t *testing.T) {
	site := Site{Name: "berlin", Labels: map[string]string{"ring": "first", "region": "east", "site": "other"}}
	for _, c := range []struct {
		labels map[string]string
		want   bool
	}{
		{map[string]string{"ring": "first", "region": "east"}, true},
		{map[string]string{"ring": "first", "region": "west"}, false},
		{map[string]string{"absent": ""}, false},
		{map[string]string{"site": "berlin"}, true},
		{map[string]string{"site": "other"}, false},
	} {
		if got := (Cohort{Labels: c.labels, Percent: 100}).Includes(site); got != c.want {
			t.Errorf("%v: got %v", c.labels, got)
		}
	}
}

func versions(offers []Offer) string {
	var names []string
	for _, o := range offers {
		names = append(names, o.App+o.Version)
	}
	return strings.Join(names, " ")
}

func TestWhichReleaseADeviceTakes(t *testing.T) {
	with := func(version string, edit func(*Offer)) Offer {
		o := offer(version, 100)
		edit(&o)
		return o
	}
	all := func(version string) Offer { return offer(version, 100) }
	kubernetes := func(version, minor string) Offer { return with(version, func(o *Offer) { o.Kubernetes = minor }) }
	halted := with("2.0", func(o *Offer) { o.Halted = true })
	back := with("1.9", func(o *Offer) { o.DowngradeFrom = []string{"2.0"} })
	for name, c := range map[string]struct {
		running string
		offers  []Offer
		want    string
	}{
		"the newest first":          {"1.0", []Offer{all("1.9"), all("1.10"), all("0.9")}, "1.10 1.9"},
		"none when it is current":   {"2.0", []Offer{all("1.9"), all("2.0")}, ""},
		"none when it is ahead":     {"3.0", []Offer{all("2.0")}, ""},
		"not another cohort's":      {"1.0", []Offer{all("1.9"), offer("2.0", 0)}, "1.9"},
		"not a halted one":          {"1.0", []Offer{all("1.9"), halted}, "1.9"},
		"a halt takes nothing back": {"2.0", []Offer{all("1.9"), halted}, ""},
		"back when it says so":      {"2.0", []Offer{back, halted}, "1.9"},
		"not back and forth":        {"2.0", []Offer{back, all("2.0")}, ""},
		"one minor version at a time": {"1.0", []Offer{
			kubernetes("2", "1.35.9"), kubernetes("3", "1.36.1"), kubernetes("4", "1.37.0"),
		}, "3 2"},
		"not another board's, architecture's or an app's": {"1.0", []Offer{
			with("2", func(o *Offer) { o.Board = "kiosk" }), with("3", func(o *Offer) { o.Arch = "arm64" }),
			with("4", func(o *Offer) { o.App = "shop" }),
		}, ""},
	} {
		running := upgrade.Release{Board: "box", Arch: "amd64", Version: c.running, Kubernetes: "1.35.4"}
		if got := versions(stable(1, c.offers...).Releases(Site{Name: "berlin"}, running)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASiteTakesTheNewestBundleOfEachApp(t *testing.T) {
	bundle := func(app, version string, percent int) Offer {
		o := offer(version, percent)
		o.App = app
		return o
	}
	c := stable(1, bundle("till", "3", 100), bundle("shop", "1.9", 100), bundle("shop", "1.10", 100),
		bundle("shop", "2", 0), bundle("lab", "1", 0), offer("9", 100))
	if got := versions(c.Bundles(Site{Name: "berlin"}, "box", "amd64")); got != "shop1.10 till3" {
		t.Errorf("got %q", got)
	}
}
