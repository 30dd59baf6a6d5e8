package firewall

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/firewalltable"
	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// powerCut leaves only what is on the disk, and no API.
func (r rig) powerCut() {
	r.node.shell("nft flush ruleset")
	must(r.t, os.Remove(r.Path(firewalltable.RecordFile)))
	r.Facts.DeleteOutput(clusterName, outputNodes)
	r.Facts.DeleteOutput(clusterName, outputWorkloads)
	r.Fail("Kube", errors.New("connection refused"))
	r.Fail("Facts.Cluster", errors.New("connection refused"))
}

func TestTheSiteIsKnownBeforeTheAPIAnswers(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.addPeer(peerIP)
	r.settle()
	r.powerCut()
	r.Facts.SetOutput(knock.Component, knock.OutputPeers, peerIP6)
	if writes := r.Converge(sdk.Firewall); slices.Contains(writes, "put state "+nodesKey) {
		t.Errorf("an ordinary boot writes to the disk: %q", writes)
	}
	r.lan.wantTCP(open, peerIP, nodeIP, 2380)
	r.lan.wantTCP(open, peerIP6, nodeIP6, 2380)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 2380, 22)
}

func TestANodesOldAddressIsForgotten(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.addPeer(strangerIP)
	r.settle()
	r.addPeer(peerIP)
	r.settle()
	r.powerCut()
	r.Converge(sdk.Firewall)
	r.lan.wantTCP(open, peerIP, nodeIP, 10250)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 10250)
}

func newKey(t *testing.T) knock.Key {
	keys, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	return knock.KeyOf(keys)
}

func TestAKnockAdmitsAMemberAtANewAddress(t *testing.T) {
	for family, at := range map[string]struct{ node, member string }{
		"IPv4": {nodeIP, strangerIP}, "IPv6": {nodeIP6, strangerIP6},
	} {
		t.Run(family, func(t *testing.T) {
			r, key, address := newRig(t), newKey(t), netip.MustParseAddr(at.node)
			r.lan.shell("ip address del %s/64 dev eth0", peerIP6) // or it might be the source
			code, _ := key.CodeFor(address)
			r.WriteFile(knock.CodeFile, string(code[:]))
			r.Describe("")
			r.Converge(sdk.Firewall)
			knockWith := func(key knock.Key) {
				must(t, r.lan.do(func() error {
					key.Knock(t.Context(), address)
					return nil
				}))
			}

			knockWith(newKey(t))
			misdirected, _ := key.CodeFor(netip.MustParseAddr(peerIP))
			_, err := r.lan.udpSocket("[::]:0").WriteToUDPAddrPort(misdirected[:], netip.AddrPortFrom(address, knock.Port))
			must(t, err)
			r.lan.wantTCP(open, at.member, at.node, 6443)
			r.lan.wantTCP(closed, at.member, at.node, 2379)

			knockWith(key)
			r.lan.wantTCP(open, at.member, at.node, 2379, 2380)
			r.lan.wantTCP(closed, at.member, at.node, 22)
			if status := r.Check(sdk.Firewall); !status.Ready {
				t.Errorf("a knock counts as drift: %s", status.Message)
			}

			r.Describe(`ports.other.port = "1/udp"`)
			r.Converge(sdk.Firewall)
			r.lan.wantTCP(open, at.member, at.node, 2379)
		})
	}
}

func TestAWorkerThatCannotListNodesAdmitsTheAPIServers(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.addPeer(peerIP6)
	r.settle()
	r.Fail("Facts.Cluster", errors.New("nodes is forbidden"))
	r.Kube.Handle("/api/v1/namespaces/default/endpoints/kubernetes", func(sdk.Request) ([]byte, error) {
		return []byte(`{"subsets": [{"addresses": [{"ip": "` + peerIP + `"}]}]}`), nil
	})
	r.settle()
	wantText(t, warnings(r.Check(clusterName)), "until it may list the Nodes: ", "forbidden")
	r.lan.wantTCP(open, peerIP, nodeIP, 10250)
	r.lan.wantTCP(open, peerIP6, nodeIP6, 10250)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 10250)
}

func TestTheBoardAddsToTheSite(t *testing.T) {
	r := newRig(t)
	r.Describe(`site = ["192.0.2.0/25", "192.0.2.99"]`)
	r.addPeer(peerIP)
	r.settle()
	r.lan.wantTCP(open, strangerIP, nodeIP, 2379)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 22)
}
