package node

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
)

func (d networkedDevice) addLink(name, prefix string) netlink.Link {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Flags = name, net.FlagUp
	link := &netlink.Bridge{LinkAttrs: attrs}
	d.must(d.net.LinkAdd(link))
	d.must(d.net.AddrAdd(link, address(prefix)))
	return link
}

func (d networkedDevice) wantOnLoopback(want string) {
	d.t.Helper()
	links, err := d.net.links(netlink.FAMILY_V4)
	d.must(err)
	for _, link := range links {
		if got := fmt.Sprint(link.addresses); link.loopback() && got != want {
			d.t.Fatalf("lo has %s, want %s", got, want)
		}
	}
}

func newLoneDevice(t *testing.T) networkedDevice {
	d := newNetworkedDevice(t)
	d.Board.Node.Name = "alone"
	d.Describe(`fallback_after = "0s"`)
	return d
}

func TestALoneNodeKeepsItsAddressWithoutItsLink(t *testing.T) {
	for name, lose := range map[string]func(networkedDevice) error{
		"the link is set down": func(d networkedDevice) error { return d.net.LinkSetDown(d.eth0) },
		"the lease ends":       func(d networkedDevice) error { return d.net.AddrDel(d.eth0, address("192.0.2.10/24")) },
		"the card is gone":     func(d networkedDevice) error { return d.net.LinkDel(d.eth0) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newLoneDevice(t)
			d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
			d.wantIdentity("alone 192.0.2.10 eth0")
			d.addLink("service-port", "203.0.113.1/24")
			d.must(lose(d))
			if status := d.Check("node-identity"); !status.Ready {
				t.Fatalf("the identity did not last until the address was on lo: %+v", status)
			}
			d.wantIdentity("alone 192.0.2.10 eth0")
			d.wantOnLoopback("[192.0.2.10]")
			wantText(t, d.Check(addressName).Warnings[0], "eth0 is down or has no address")
			d.Converge("service-route")
			_, err := d.net.RouteGet(d.Board.Cluster.DNSAddress().AsSlice())
			d.must(err)
		})
	}
}

func TestAKeptAddressLeavesLoopbackOnceThereIsARealOne(t *testing.T) {
	d := newLoneDevice(t)
	d.wantIdentity("alone 198.18.0.1 lo")
	for _, leased := range []string{"192.0.2.10", "192.0.2.10", "192.0.2.11"} {
		d.must(d.net.AddrAdd(d.eth0, address(leased+"/24")))
		d.wantIdentity("alone " + leased + " eth0")
		d.wantOnLoopback("[]")
		d.must(d.net.AddrDel(d.eth0, address(leased+"/24")))
		d.wantIdentity("alone " + leased + " eth0")
	}
	modem := d.addLink("wwan0", "203.0.113.5/24")
	d.must(d.net.RouteAdd(&netlink.Route{LinkIndex: modem.Attrs().Index, Gw: net.IPv4(203, 0, 113, 1)}))
	d.wantIdentity("alone 203.0.113.5 wwan0")
	d.wantOnLoopback("[]")
}

func TestANodeWithPeersKeepsNoLostAddress(t *testing.T) {
	d := newNetworkedDevice(t)
	d.Board.Node.Name, d.Board.Cluster.Endpoint = "one", "192.0.2.1:6443"
	d.Describe(`fallback_after = "0s"`)
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
	d.wantIdentity("one 192.0.2.10 eth0")
	d.must(d.net.LinkSetDown(d.eth0))
	d.Apply(addressName)
	wantWaiting(t, d.Check(addressName), "an address")
}

func TestANetworkInsideTheClustersSubnetsIsNamed(t *testing.T) {
	for lan, want := range map[string]string{
		"10.100.7.5/24": "10.100.7.0/24 of interface eth0 overlaps cluster.service_subnet 10.96.0.0/12",
		"10.1.2.3/8":    "10.0.0.0/8 of interface eth0 overlaps cluster.service_subnet",
		"10.244.9.5/24": "10.244.9.0/24 of interface eth0 overlaps cluster.pod_subnet 10.244.0.0/16",
		"10.112.0.5/24": "",
	} {
		d := newLoneDevice(t)
		d.addLink("cni0", "10.244.0.1/24")
		d.addLink("weave", "10.244.1.1/24")
		d.must(d.net.AddrAdd(d.eth0, address(lan)))
		gateway := address(lan).IP.Mask(address(lan).Mask)
		gateway[3] = 1
		d.must(d.net.RouteAdd(&netlink.Route{LinkIndex: d.eth0.Attrs().Index, Gw: gateway}))
		d.Converge(addressName)
		got := strings.Join(d.Check(addressName).Warnings, "\n")
		if !strings.Contains(got, want) || strings.Count(got, "overlaps") != strings.Count(want, "overlaps") {
			t.Errorf("%s: got %q", lan, got)
		}
	}
}
