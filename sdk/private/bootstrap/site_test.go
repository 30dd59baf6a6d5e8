package bootstrap

import (
	"maps"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plannedSite(t *testing.T) (witness, founder, worker DropIn) {
	t.Helper()
	all, err := Plan{Engine: "e", Endpoint: "192.0.2.5:6443", Stagger: time.Second, Nodes: []PlannedNode{
		{"w", sdk.Witness, netip.MustParseAddr("192.0.2.1")},
		{Name: "a", Role: sdk.ControlPlane}, {"x", sdk.Worker, netip.MustParseAddr("192.0.2.3")},
	}}.DropIns(time.Now())
	must(t, err)
	return all[0], all[1], all[2]
}

func problemsOf(d DropIn) error {
	var problems sdk.Problems
	d.Site.Check(sdk.Board{Node: sdk.NodeConfig{Role: d.Role}, Cluster: d.Cluster}, &problems)
	return problems.Err()
}

func TestASiteHasOneFounderAndItsWorkersNoKey(t *testing.T) {
	witness, founder, worker := plannedSite(t)
	for _, d := range []DropIn{witness, founder, worker} {
		must(t, problemsOf(d))
		content, err := d.Marshal()
		must(t, err)
		var read struct{ Plugins map[string]map[string]Site }
		must(t, toml.Unmarshal(content, &read))
		if !reflect.DeepEqual(read.Plugins["e"]["site"], d.Site) {
			t.Errorf("%s is read back as another site", d.Name)
		}
		if d.Site.Founder != (d.Name == "a") || strings.Contains(string(content), "PRIVATE KEY") == (d.Role == sdk.Worker) {
			t.Errorf("%s has the wrong credentials", d.Name)
		}
	}
	if len(founder.Site.Peers) != 1 || worker.Site.StartDelay != 2*time.Second {
		t.Errorf("got peers %s and a delay of %s", founder.Site.Peers, worker.Site.StartDelay)
	}
}

func TestBadDropInsAreExplained(t *testing.T) {
	other, _, _ := plannedSite(t)
	for want, spoil := range map[string]func(*DropIn){
		"cluster.endpoint":  func(d *DropIn) { d.Cluster.Endpoint = "" },
		"no ca":             func(d *DropIn) { d.Site.CA = "" },
		"no PEM":            func(d *DropIn) { d.Site.CA = "x" },
		"site.token":        func(d *DropIn) { d.Site.Token = "x" },
		"no CA key":         func(d *DropIn) { d.Role = sdk.Worker },
		"site.founder":      func(d *DropIn) { d.Site.Founder = true },
		"another cluster's": func(d *DropIn) { d.Site.CA = other.Site.CA },
		"not a pair":        func(d *DropIn) { delete(d.Site.Authorities, "etcd/ca.key") },
	} {
		d, _, _ := plannedSite(t)
		spoil(&d)
		if err := problemsOf(d); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestOnlyItsKeyOpensWhatWasSealed(t *testing.T) {
	d, _, _ := plannedSite(t)
	sealed, key, err := d.Site.Authorities.Seal()
	must(t, err)
	opened, err := Unseal(sealed, key)
	must(t, err)
	if _, err := Unseal(sealed, key+"x"); err == nil ||
		!maps.Equal(opened, d.Site.Authorities) || strings.Contains(string(sealed), "KEY") {
		t.Fatal("the seal does not hold")
	}
}
