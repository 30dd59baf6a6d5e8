package node

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

// networkedDevice has a network namespace of its own, with an eth0 that leads nowhere.
type networkedDevice struct {
	*plugintest.Device
	t    *testing.T
	net  network
	eth0 netlink.Link
}

func newNetworkedDevice(t *testing.T) networkedDevice {
	t.Helper()
	var handle *netlink.Handle
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so the thread ends here
		namespace, err := netns.New()
		if err == nil {
			handle, err = netlink.NewHandle(0) // NETLINK_ROUTE
			_ = namespace.Close()
		}
		made <- err
	}()
	if err := <-made; err != nil && os.Getenv("CI") != "true" {
		t.Skipf("cannot make a network namespace (%v): run the test as root", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(handle.Close)
	d := networkedDevice{Device: plugintest.New(t, definition(network{handle}, kernelClock{})), t: t, net: network{handle}}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr, attrs.Flags = "eth0", net.HardwareAddr{2, 0, 0, 0xab, 0, 1}, net.FlagUp
	d.eth0 = &netlink.Bridge{LinkAttrs: attrs}
	d.must(handle.LinkAdd(d.eth0))
	return d
}

func (d networkedDevice) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func address(prefix string) *netlink.Addr {
	return &netlink.Addr{IPNet: ipNet(netip.MustParsePrefix(prefix))}
}

func (d networkedDevice) wantIdentity(want string) {
	d.t.Helper()
	d.Converge(addressName)
	d.Converge("node-identity")
	out := d.Check("node-identity").Outputs
	got := out[sdk.OutputNodeName] + " " + out[sdk.OutputNodeAddress] + " " + out[sdk.OutputNodeInterface]
	if got != want {
		d.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestNameIsKeptAndAddressFollowed(t *testing.T) {
	d := newNetworkedDevice(t)
	d.WriteFile("/proc/sys/kernel/hostname", "Edge_Box\n")
	d.Describe("")
	d.Apply(addressName)
	wantWaiting(t, d.Check(addressName), "an address")
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.5/24")))
	d.wantIdentity("edge-box 192.0.2.5 eth0")

	d.WriteFile("/proc/sys/kernel/hostname", "other\n")
	d.must(d.net.AddrDel(d.eth0, address("192.0.2.5/24")))
	d.must(d.net.AddrAdd(d.eth0, address("10.244.0.1/24")))
	d.must(d.net.AddrAdd(d.eth0, address("198.51.100.5/24")))
	d.wantIdentity("edge-box 198.51.100.5 eth0")
}

func TestNameWaitsForARealSerial(t *testing.T) {
	d := newNetworkedDevice(t)
	d.Board.Node.Name = "gw-{mac}-{serial}"
	d.WriteFile("/sys/class/dmi/id/product_serial", "To Be Filled By O.E.M.\n")
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.5/24")))
	d.Describe("")
	d.Apply("node-identity")
	wantWaiting(t, d.Check("node-identity"), "serial_file")
	d.WriteFile("/sys/firmware/devicetree/base/serial-number", "SN 42\x00")
	d.wantIdentity("gw-020000ab0001-sn-42 192.0.2.5 eth0")
}

func TestFallbackAddressGivesWay(t *testing.T) {
	d := newNetworkedDevice(t)
	d.Board.Node.Name = "alone"
	d.Describe(`fallback_after = "0s"`)
	d.wantIdentity("alone 198.18.0.1 lo")
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.5/24")))
	d.wantIdentity("alone 192.0.2.5 eth0")
}

func TestServiceRouteGivesWayToADefaultRoute(t *testing.T) {
	d := newNetworkedDevice(t)
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
	d.Describe("")
	gateway := func() string {
		d.Converge("service-route")
		routes, err := d.net.RouteGet(d.Board.Cluster.DNSAddress().AsSlice())
		d.must(err)
		return routes[0].Gw.String()
	}
	if got := gateway(); got != "<nil>" {
		t.Fatalf("the stand-in goes by %s", got)
	}
	d.must(d.net.RouteAdd(&netlink.Route{LinkIndex: d.eth0.Attrs().Index, Gw: net.IPv4(192, 0, 2, 1)}))
	if got := gateway(); got != "192.0.2.1" {
		t.Fatalf("Services go by %s, and not by the default route", got)
	}
}

func TestEveryNameComesOutValidOrIsRefused(t *testing.T) {
	valid := regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("aZ9-._ é")
	for range 2000 {
		text := make([]rune, random.IntN(120))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		name, err := validName(string(text))
		if (err == nil) != strings.ContainsAny(string(text), "aZ9") ||
			err == nil && (!valid.MatchString(name) || len(name) > maxNameLength) {
			t.Fatalf("%q gave %q, %v", string(text), name, err)
		}
	}
	one, _ := validName(strings.Repeat("a", 70) + "1")
	if two, _ := validName(strings.Repeat("a", 70) + "2"); one == two {
		t.Fatal("two long names became one")
	}
}
