package kubevip

import (
	"fmt"
	"math"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"keelson.dev/keelson/sdk"
)

type fakeNetwork struct {
	mu        sync.Mutex
	addresses []netip.Addr
}

func (n *fakeNetwork) add(addresses ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, address := range addresses {
		n.addresses = append(n.addresses, netip.MustParseAddr(address))
	}
}

func (n *fakeNetwork) floating() ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.addresses), nil
}

func (n *fakeNetwork) drop(address netip.Addr) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addresses = slices.DeleteFunc(n.addresses, func(a netip.Addr) bool { return a == address })
	return nil
}

func wantFloating(t *testing.T, net network, want string) {
	t.Helper()
	if got, err := net.floating(); err != nil || fmt.Sprint(got) != want {
		t.Errorf("the node has %v (%v), want %s", got, err, want)
	}
}

func TestAKilledKubeVIPKeepsNoAddress(t *testing.T) {
	r := newRig(t)
	r.net.add("192.0.2.20", "192.0.2.21")
	r.Describe(`ranges = ["192.0.2.10-192.0.2.20"]`)
	r.Runtime.SetRunning(sdk.Container{Name: name, Namespace: namespace})
	r.Apply(cleanupName)
	wantFloating(t, r.net, "[192.0.2.9 192.0.2.20 192.0.2.21]")

	r.Runtime.SetRunning()
	r.want(r.Check(cleanupName).Message, "left the address 192.0.2.9")
	r.Converge(cleanupName)
	wantFloating(t, r.net, "[192.0.2.21]")
}

func TestOnlyAnAddressAsKubeVIPAddsItIsDropped(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.LockOSThread() // and never unlocked, so the thread ends with the test
	namespace, err := netns.New()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("cannot make a network namespace (%v): run the test as root", err)
	}
	must(err)
	defer func() { _ = namespace.Close() }()
	net, link := kernelNetwork{&netlink.Handle{}}, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}}
	must(net.LinkAdd(link))
	for prefix, validFor := range map[string]int{
		"192.0.2.1/24": math.MaxInt, "192.0.2.9/32": math.MaxInt, "192.0.2.10/32": 0,
	} {
		address, err := netlink.ParseAddr(prefix)
		must(err)
		address.ValidLft = validFor // with no preferred lifetime, that deprecates it
		must(net.AddrAdd(link, address))
	}
	wantFloating(t, net, "[192.0.2.9]")
	for _, address := range []string{"192.0.2.1", "192.0.2.9", "192.0.2.10"} {
		must(net.drop(netip.MustParseAddr(address)))
	}
	wantFloating(t, net, "[]")
	if left, err := net.AddrList(link, netlink.FAMILY_V4); len(left) != 2 {
		t.Errorf("left: %v, %v", left, err)
	}
}
