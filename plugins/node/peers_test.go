package node

import (
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
)

func nodeAt(name, address, pods string) sdk.Object {
	return sdk.Object{
		"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": name}, "spec": sdk.Object{"podCIDR": pods},
		"status": sdk.Object{"addresses": []sdk.Object{{"type": "InternalIP", "address": address}}},
	}
}

func TestRoutesFollowThePeers(t *testing.T) {
	d := newNetworkedDevice(t)
	d.must(d.net.AddrAdd(d.eth0, address("192.0.2.10/24")))
	d.Board.Cluster.Endpoint = "192.0.2.5:6443"
	d.Describe("masquerade = false")
	wantRoutes := func(want string) {
		t.Helper()
		d.Converge("peer-routes")
		routes, err := d.net.routes(netlink.FAMILY_V4)
		d.must(err)
		got := ""
		for _, route := range routes {
			if route.Gw != nil {
				got += route.Dst.String() + " via " + route.Gw.String()
			}
		}
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	d.Kube.Put(nodeAt("node-1", "192.0.2.10", "10.244.0.0/24"))
	d.Kube.Put(nodeAt("near", "192.0.2.11", "10.244.1.0/24"))
	wantRoutes("10.244.1.0/24 via 192.0.2.11")
	d.Kube.Put(nodeAt("near", "192.0.2.12", "10.244.1.0/24"))
	wantRoutes("10.244.1.0/24 via 192.0.2.12")
	d.Kube.Put(nodeAt("near", "198.51.100.1", "10.244.1.0/24"))
	wantRoutes("")
	if warnings := strings.Join(d.Check("peer-routes").Warnings, ""); !strings.Contains(warnings, "those on near") {
		t.Fatalf("got %q", warnings)
	}
}
