package network

import (
	"flag"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/backuplinks"
)

var update = flag.Bool("update", false, "rewrite the profiles in testdata")

// TestEveryKindOfLinkHasItsProfile compares with files that a scenario gives to the real nmcli.
func TestEveryKindOfLinkHasItsProfile(t *testing.T) {
	d := newDevice(t)
	d.addCard("eth1", "52:54:00:00:00:02", "igb", "")
	d.addCard("eth2", "52:54:00:00:00:03", "r8169", "")
	d.addCard("usb0", "52:54:00:00:00:04", "cdc_ether", "")
	d.addCard("wlan0", "52:54:00:00:00:05", "iwlwifi", "wlan")
	d.addCard("wlan1", "52:54:00:00:00:06", "ath10k_pci", "wlan")
	d.addCard("cni0", "52:54:00:00:00:07", "", "bridge")
	d.addCard("veth12ab", "52:54:00:00:00:08", "", "")
	table, err := os.ReadFile("testdata/every-kind.toml")
	d.must(err)
	d.run(string(table))

	got := d.profiles()
	for id, content := range got {
		file := filepath.Join("testdata", id+profileSuffix)
		if *update {
			d.must(os.WriteFile(file, []byte(content), 0o644))
		}
		if want, _ := os.ReadFile(file); content != string(want) {
			t.Errorf("%s differs; if that is meant, run the test with -update:\n%s", file, content)
		}
		if info, err := os.Stat(d.Path(profile{id: id}.path())); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not for root alone: %v", id, err)
		}
	}
	if want, _ := filepath.Glob("testdata/*" + profileSuffix); len(want) != len(got) {
		t.Errorf("the profiles are %q, want %q", slices.Sorted(maps.Keys(got)), want)
	}
	if config := d.ReadFile(managerConfigFile); strings.Contains(config, "cni0") || strings.Contains(config, "veth") {
		t.Errorf("NetworkManager is given a pod's interface:\n%s", config)
	}
	wantText(t, d.ReadFile(backuplinks.File), "usb0 ww*")
	seen := strings.Join(slices.Concat(d.Writes(), d.Check(componentName).Warnings), "\n") + d.Log()
	for _, secret := range []string{"slash", "mobile-secret", "4711"} {
		if strings.Contains(seen, secret) {
			t.Errorf("a secret is in a command, a warning or the log:\n%s", seen)
		}
	}
}

func TestACardGoesToTheTableThatMeansItAlone(t *testing.T) {
	d := newDevice(t)
	d.addCard("eth1", "52:54:00:00:00:02", "igb", "")
	d.run("ethernet.any = {match.driver = 'igb', mtu = 9000}\n" +
		"ethernet.first = {match.mac = '52-54-00-00-00-01', mtu = 1400}\nethernet.gone.match.name = 'e*'")
	wantText(t, d.profiles()["keelson-ethernet-eth0"], "mtu=1400")
	wantText(t, d.profiles()["keelson-ethernet-eth1"], "mtu=9000")
	wantText(t, strings.Join(d.Check(componentName).Warnings, "\n"), "ethernet.gone is not up, because no card matches")
}

func TestANewCardTouchesNoOtherLink(t *testing.T) {
	d := newDevice(t)
	d.run("")
	if writes := d.Converge(componentName); len(writes) > 0 {
		t.Errorf("a second Apply did %q", writes)
	}
	d.addCard("enx01", "52:54:00:00:00:02", "r8152", "")
	writes := strings.Join(d.Converge(componentName), "\n")
	if d.profiles()["keelson-ethernet-enx01"] == "" || !strings.Contains(writes, "reload") ||
		strings.Contains(writes, "eth0") {
		t.Errorf("it did:\n%s", writes)
	}
}

func TestTheNetworkIsMeteredWhileABackupHasTheBestRoute(t *testing.T) {
	d := newDevice(t)
	d.run("mobile.apn = 'internet'")
	via := func(name string, metric int) iface {
		return iface{name: name, defaults: []defaultRoute{{ipv4, netip.MustParseAddr("192.0.2.1"), metric}}}
	}
	for _, c := range []struct {
		now  []iface
		want string
	}{
		{nil, "false"},
		{[]iface{via("wwan0", 1100), via("eth0", 100)}, "false"},
		{[]iface{via("wwan0", 1100)}, "true"},
		{[]iface{via("eth0", 20100), via("wwan0", 1100)}, "true"},
	} {
		d.kernel.now = c.now
		if got := d.Check(componentName).Outputs[outputMetered]; got != c.want {
			t.Errorf("with %v, metered is %q", c.now, got)
		}
	}
}
