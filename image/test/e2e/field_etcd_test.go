//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

// TestFieldEtcdAndAddress is a lone node that nobody attends to.
func TestFieldEtcdAndAddress(t *testing.T) {
	scenario.Soak(t)
	node := scenario.Up(t, scenario.NewLab(t), "a")
	node.Wait(t)
	id := node.Shell(t, clusterID)
	node.Shell(t, "kubectl create configmap before; keelson cluster snapshot")
	wantAt := func(t *testing.T, address string) {
		t.Helper()
		node.Await(t, "the Node, etcd, the API and CoreDNS to be at "+address, `
			kubectl get node a --output=jsonpath={.status.addresses} | grep -F '"`+address+`"'
			keelson cluster members | grep -w `+address+`
			kubectl --server=https://`+address+`:6443 get endpointslice kubernetes | grep -w `+address+`
			kubectl --namespace=kube-system get deployment coredns --output=yaml | grep -w `+address)
		wantCluster(t, node, id)
	}

	scenario.Step(t, "the address changes while it runs", func(t *testing.T) {
		node.Shell(t, "ip address flush dev eth0; ip address add 10.77.0.150/24 dev eth0")
		wantAt(t, "10.77.0.150")
	})
	scenario.Step(t, "it boots at the old address, with a spoiled database and empty files", func(t *testing.T) {
		node.Shell(t, `kubectl create configmap after; systemctl kill --signal=STOP keelson kubelet
			cd /var/lib/etcd/member/snap; head -c 100000 /dev/urandom >noise; mv noise db
			for file in /etc/kubernetes/*.conf /etc/kubernetes/manifests/*.yaml \
				/var/lib/kubelet/*.yaml /var/lib/kubelet/*.env /var/lib/kubelet/pki/*; do : >"$file"; done`)
		powerCycle(t, node)
		awaitText(t, node, "was restored from /var/lib/keelson/snapshots/manual-000001")
		wantAt(t, "10.77.0.10")
		node.Shell(t, "kubectl get configmap before; ls /var/lib/etcd/.set-aside/damaged-*/member/snap/db")
		wantRefused(t, node, "kubectl get configmap after", "NotFound")
		node.StartProbe(t)
	})
}
