package k3s

import (
	"net/netip"
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestADualStackServerGetsBothFamilies(t *testing.T) {
	n := newNode(t, "")
	n.Board.Cluster.SecondaryPodSubnet = netip.MustParsePrefix("fd00:10:244::/56")
	n.Board.Cluster.SecondaryServiceSubnet = netip.MustParsePrefix("fd00:10:96::/112")
	n.Facts.SetOutput(sdk.Identity, sdk.OutputNodeSecondaryAddress, "2001:db8::10")
	n.configure("")
	n.boot()
	wantText(t, n.dropIn(nodeDropIn), `node-ip: "192.0.2.10,2001:db8::10"`)
	wantText(t, n.dropIn(clusterDropIn),
		`cluster-cidr: "10.244.0.0/16,fd00:10:244::/56"`, `service-cidr: "10.96.0.0/12,fd00:10:96::/112"`)
}
