package node

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/backuplinks"
	"keelson.dev/keelson/sdk"
)

func dualStack(cluster sdk.ClusterConfig) sdk.ClusterConfig {
	cluster.SecondaryPodSubnet = netip.MustParsePrefix("fd00:10:244::/56")
	cluster.SecondaryServiceSubnet = netip.MustParsePrefix("fd00:10:96::/112")
	return cluster
}

func TestADualStackNodeHasAnAddressOfEachFamily(t *testing.T) {
	d := newNetworkedDevice(t)
	d.Board.Node.Name, d.Board.Cluster = "alone", dualStack(d.Board.Cluster)
	d.Describe(`fallback_after = "0s"`)
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
	wantSecondary := func(want string) {
		t.Helper()
		d.Converge("node-secondary-address")
		d.wantIdentity("alone 192.0.2.10 eth0")
		if got := d.Check("node-identity").Outputs[sdk.OutputNodeSecondaryAddress]; got != want {
			t.Fatalf("the secondary address is %q, want %q", got, want)
		}
	}
	wantSecondary("2001:2::1")
	given := address("2001:db8::10/64")
	given.Flags = unix.IFA_F_NODAD
	d.must(d.net.AddrAdd(d.eth0, given))
	wantSecondary("2001:db8::10")
}

func TestTheQueueRulesCoverBothFamilies(t *testing.T) {
	single := sdk.ClusterConfig{PodSubnet: netip.MustParsePrefix("10.244.0.0/16")}
	dual := string((&queueRules{podSubnets: dualStack(single).PodSubnets()}).text())
	asIPv6 := strings.NewReplacer("ip saddr 10.244.0.0/16", "ip6 saddr fd00:10:244::/56",
		"ip daddr 10.244.0.0/16", "ip6 daddr fd00:10:244::/56")
	for rule := range strings.Lines(string((&queueRules{podSubnets: single.PodSubnets()}).text())) {
		if !strings.Contains(dual, rule) || !strings.Contains(dual, asIPv6.Replace(rule)) {
			t.Errorf("the rule %q is not there for both families:\n%s", rule, dual)
		}
	}
}

func TestTheNodeNeverMovesToABackupLink(t *testing.T) {
	d := newLoneDevice(t)
	d.WriteFile(backuplinks.File, "ww*\n")
	modem := d.addLink("wwan0", "203.0.113.5/24")
	d.must(d.net.RouteAdd(&netlink.Route{LinkIndex: modem.Attrs().Index, Gw: net.IPv4(203, 0, 113, 1)}))
	d.wantIdentity("alone 198.18.0.1 lo")
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
	d.wantIdentity("alone 192.0.2.10 eth0")
	d.must(d.net.LinkSetDown(d.eth0))
	d.wantIdentity("alone 192.0.2.10 eth0")
}

func TestANodeWithPeersStaysOnItsUplinkWhileABackupHasTheBetterRoute(t *testing.T) {
	d := newNetworkedDevice(t)
	d.Board.Node.Name, d.Board.Cluster.Endpoint = "one", "192.0.2.5:6443"
	d.Describe("")
	d.WriteFile(backuplinks.File, "ww*\n")
	d.must(d.net.AddrAdd(d.eth0, address("198.51.100.10/24")))
	uplink, modem := d.addLink("eth1", "192.0.2.10/24"), d.addLink("wwan0", "203.0.113.5/24")
	d.must(d.net.RouteAdd(&netlink.Route{LinkIndex: uplink.Attrs().Index, Gw: net.IPv4(192, 0, 2, 1), Priority: 20100}))
	d.must(d.net.RouteAdd(&netlink.Route{LinkIndex: modem.Attrs().Index, Gw: net.IPv4(203, 0, 113, 1), Priority: 1100}))
	d.wantIdentity("one 192.0.2.10 eth1")
}

func TestANewAddressIsPublishedOnlyAfterAnApply(t *testing.T) {
	d := newLoneDevice(t)
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
	d.wantIdentity("alone 192.0.2.10 eth0")
	d.must(d.net.AddrDel(d.eth0, address("192.0.2.10/24")))
	d.must(d.net.AddrAdd(d.eth0, address("198.51.100.10/24")))
	d.Describe(`fallback_after = "0s"`)
	if status := d.Check("node-identity"); !status.Drifted {
		t.Fatalf("got %+v", status)
	}
	d.wantIdentity("alone 198.51.100.10 eth0")
}
