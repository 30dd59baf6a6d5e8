package longhorn

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/plugintest"
)

func shareManager() map[string]string {
	return map[string]string{group + "/component": "share-manager"}
}

// networked returns a device whose cluster has a node for each pod range.
func networked(t *testing.T, config string, network cni.Choice, subnet string, ranges ...string) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), config)
	device.Board.Cluster.PodSubnet = netip.MustParsePrefix(subnet)
	device.Describe(config)
	device.Facts.Contribute(network.Contribution())
	for i, pods := range ranges {
		addontest.Put(device, `{apiVersion: v1, kind: Node, metadata: {name: node-%d, labels: {%s: enforced}},
			spec: {podCIDR: %q}}`, i+1, enforcerLabel, pods)
	}
	return device
}

// reachesShare judges a client outside the namespace as kube-network-policies does: by its address alone.
func reachesShare(objects []sdk.Object, address string, port int64) bool {
	covers := func(block string) bool { return netip.MustParsePrefix(block).Contains(netip.MustParseAddr(address)) }
	found := addon.Find(objects, "NetworkPolicy", sharePolicyName)
	if found == nil || !selects(found.Object("spec", "podSelector"), shareManager()) {
		return true
	}
	return slices.ContainsFunc(found.Objects("spec", "ingress"), func(rule sdk.Object) bool {
		ports, peers := rule.Objects("ports"), rule.Objects("from")
		hasPort := slices.ContainsFunc(ports, func(p sdk.Object) bool { return p.Int("port") == port })
		hasPeer := slices.ContainsFunc(peers, func(p sdk.Object) bool {
			block := p.Object("ipBlock")
			return block != nil && covers(block.String("cidr")) && !slices.ContainsFunc(block.Strings("except"), covers)
		})
		return (hasPort || len(ports) == 0) && (hasPeer || len(peers) == 0)
	})
}

func TestSharesAdmitEveryNodeAndNoOtherPod(t *testing.T) {
	for _, c := range []struct {
		subnet              string
		ranges, nodes, pods []string
	}{
		{"10.244.0.0/16", []string{"10.244.0.0/24"},
			[]string{"192.0.2.7", "10.244.0.0", "10.244.0.1", "10.244.1.0", "10.244.255.1"},
			[]string{"10.244.0.2", "10.244.0.128", "10.244.1.2", "10.244.255.254"}},
		{"10.244.0.0/16", []string{""}, []string{"10.244.0.1", "10.244.9.0"}, []string{"10.244.0.2"}},
		{"10.244.0.0/16", []string{"10.244.0.0/26"}, []string{"10.244.0.64", "10.244.255.193"}, []string{"10.244.0.66"}},
		{"10.244.0.0/16", []string{"10.244.0.0/22"}, []string{"10.244.4.0"}, []string{"10.244.1.0", "10.244.1.1"}},
		{"10.0.0.0/8", []string{"10.200.0.0/24"}, []string{"10.200.0.0", "10.3.255.1"}, []string{"10.200.0.2"}},
		{"fd00:1::/56", []string{"fd00:1::/64"},
			[]string{"2001:db8::7", "fd00:1::1", "fd00:1:0:ff::"}, []string{"fd00:1::2", "fd00:1:0:ff::100"}},
	} {
		objects := networked(t, "", cni.Choice{Provider: "flannel"}, c.subnet, c.ranges...).Render(name)
		for _, address := range slices.Concat(c.nodes, c.pods) {
			if want := slices.Contains(c.nodes, address); reachesShare(objects, address, 2049) != want {
				t.Errorf("with the ranges %s of %s, %s reaches NFS: want %t", c.ranges, c.subnet, address, want)
			}
			if reachesShare(objects, address, 9600) {
				t.Errorf("%s reaches the share manager's API", address)
			}
		}
	}
}

func TestSharesAdmitLonghornInEveryVersion(t *testing.T) {
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		config := fmt.Sprintf("version = %q", version)
		objects := networked(t, config, cni.Choice{BridgeByDefault: true}, "10.244.0.0/16", "10.244.0.0/24").Render(name)
		for _, app := range []string{"longhorn-manager", "longhorn-csi-plugin"} {
			if !admits(objects, map[string]string{"app": app}, shareManager(), 9600) {
				t.Errorf("%s is kept out", app)
			}
		}
		if admits(objects, nil, shareManager(), 2049) {
			t.Error("any pod is admitted")
		}
	})
}

func TestSharesHaveNoPolicyThatCouldCutOffANode(t *testing.T) {
	for network, want := range map[cni.Choice]bool{
		{Provider: "bridge"}: true, {Provider: "flannel", BridgeByDefault: true}: true,
		{}: false, {Provider: "calico", BridgeByDefault: true}: false,
	} {
		device := networked(t, "", network, "10.244.0.0/16", "10.244.0.0/24")
		has := func() bool { return addon.Find(device.Render(name), "NetworkPolicy", sharePolicyName) != nil }
		if has() != want {
			t.Errorf("on %+v there is a policy: want %t", network, want)
		}
		if addontest.Set(device, sdk.NodeRef("node-1"), sdk.Object{}, "metadata", "labels"); has() {
			t.Errorf("on %+v there is a policy for another enforcer", network)
		}
	}
}

func TestSharesFollowThePodNetworkThatComesFirst(t *testing.T) {
	for config, want := range map[string]bool{
		"10-calico.conflist": false, "10-flannel.conflist": true, "90-extra.conf": true,
	} {
		device := networked(t, "", cni.Choice{BridgeByDefault: true}, "10.244.0.0/16", "10.244.0.0/24")
		for _, file := range []string{"00-multus.conf", "50-keelson-bridge.conflist", config} {
			device.WriteFile(cni.Usual().Config+"/"+file, "{}")
		}
		if has := addon.Find(device.Render(name), "NetworkPolicy", sharePolicyName) != nil; has != want {
			t.Errorf("with %s there is a policy: want %t", config, want)
		}
	}
}
