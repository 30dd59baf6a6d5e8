package membership

import (
	"net"
	"net/netip"
	"testing"
)

func TestTheBridgeIsRefusedBeyondItsSubnet(t *testing.T) {
	own := []net.Addr{&net.IPNet{IP: net.IPv4(192, 0, 2, 7), Mask: net.CIDRMask(24, 32)}}
	if err := requireOneLink(own, []netip.Addr{netip.MustParseAddr("192.0.2.1")}); err != nil {
		t.Fatal(err)
	}
	if requireOneLink(own, []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.1")}) == nil {
		t.Fatal("a peer behind a router was accepted")
	}
}
