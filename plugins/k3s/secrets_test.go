package k3s

import (
	"net/netip"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestAJoinerEncryptsAsItsClusterDoes(t *testing.T) {
	n, address := newNode(t, "datastore = 'etcd'"), newAddress()
	n.moveTo(address)
	n.boot()
	post, r := n.startEtcd(address, address), n.joinState()
	for stored, want := range map[string]bool{
		"k8s\x00plain": false, "k8s:enc:aescbc:v1:aescbckey:x": true, "k8s:enc:aescbc:v1:the-boards:x": false,
	} {
		post("kv/put", sdk.Object{"key": []byte(secretsFolder + "/kube-system/k3s-serving"), "value": []byte(stored)})
		joiner, d := newNode(t, ""), newDriver(&sdk.Setup{Board: memhost.DefaultBoard()}, defaults())
		joiner.Facts.SetNode(sdk.NodeFacts{Name: "b", Address: newAddress()})
		step, err := d.planServerJoin(t.Context(), joiner.Host(),
			joinState{CA: r.CA, Keys: r.Keys, Peers: []netip.Addr{address}, Encrypted: !want})
		must(t, err)
		if must(t, step.Do()); joiner.joinState().Encrypted != want {
			t.Errorf("with %q in etcd, the joiner encrypts: %t", stored, !want)
		}
	}
}
