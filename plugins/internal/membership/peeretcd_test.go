package membership

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// A cluster that lacks its quorum has no API, but its members' etcd still listens.
func TestNoClusterIsFoundedWhileAPeersEtcdListens(t *testing.T) {
	peer := netip.AddrFrom4([4]byte{127, 254, byte(rand.N(256)), byte(1 + rand.N(254))})
	member, err := new(net.ListenConfig).Listen(t.Context(), "tcp", netip.AddrPortFrom(peer, etcd.PeerPort).String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = member.Close() }()
	l := &Lifecycle{Changer: &nodestate.Changer{Disk: nodestate.Disk{Engine: "e"}}}
	host, found := memhost.New(t.TempDir()).Host(), func() error { return nil }

	step := l.foundUnlessHeard(t.Context(), host, &Remote{peers: []netip.Addr{peer}}, errSilence, recovery.Offer{}, found)
	if step.Do != nil || !strings.Contains(step.Status.Message, "has a member at "+peer.String()) {
		t.Errorf("beside a peer's etcd, its next step is %q", step.Status.Message)
	}
	if step := l.foundUnlessHeard(t.Context(), host, &Remote{}, errSilence, recovery.Offer{}, found); step.Do == nil {
		t.Errorf("with no peer, it founds no cluster either: %q", step.Status.Message)
	}
}
