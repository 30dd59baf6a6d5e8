//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

const floatingBoard = `
[cluster]
endpoint = "10.77.0.200:6443"
[plugins.kube-vip]
[plugins.tie-breaker]
`

func TestClusterOfOneWithAFloatingAddress(t *testing.T) {
	scenario.Soak(t)
	const hasAddress = "ip -brief address show eth0 | grep 10.77.0.200/32"
	board := scenario.File(t, "config.toml", floatingBoard)
	node := scenario.Up(t, scenario.NewLab(t), "floating", append(scenario.WithKubeVIP(t), "--config", board)...)
	scenario.Step(t, "the address answers, under a narrowed credential", func(t *testing.T) {
		node.Wait(t)
		node.Shell(t, hasAddress+"; kubectl --server=https://10.77.0.200:6443 get --raw=/readyz")
		user := node.Shell(t, "kubectl --kubeconfig=/var/lib/keelson/kube-vip/kubeconfig auth whoami")
		if !strings.Contains(user, "system:serviceaccount:kube-system:kube-vip") {
			t.Errorf("kube-vip is\n%s", user)
		}
	})
	scenario.Step(t, "it starts while its link is down", func(t *testing.T) {
		node.Shell(t, `ip link add spare type veth peer name unplugged
			mkdir -p /var/lib/keelson/config.d
			echo 'plugins.kube-vip.interface = "spare"' >/var/lib/keelson/config.d/spare.toml
			keelson reload`)
		node.Await(t, "the address on the dead link", "ip -brief address show spare | grep 10.77.0.200/32")
		node.Shell(t, "rm /var/lib/keelson/config.d/spare.toml; keelson reload")
		node.Await(t, "the address to return", hasAddress)
		node.Wait(t)
	})
	scenario.Step(t, "a drain lasts until it is ended", func(t *testing.T) {
		node.Shell(t, "keelson drain --reason test; kubectl get nodes | grep SchedulingDisabled; keelson uncordon")
		node.Await(t, "the evicted pods to be back",
			"kubectl --namespace=kube-system rollout status deployment/coredns --timeout=5s")
	})
	scenario.Step(t, "a reboot keeps its reason and brings the address back", func(t *testing.T) {
		before := node.BootID(t)
		_, _ = node.Rig.Run(t.Context(), "keelson", "reboot", "--reason", "a test") // which may be killed before it exits
		node.Await(t, "the next boot", "! grep "+before+" /proc/sys/kernel/random/boot_id")
		node.Wait(t)
		node.Shell(t, hasAddress+"; keelson boots | grep 'rebooted: a test'")
	})
	scenario.Step(t, "removal takes it away", func(t *testing.T) {
		node.Shell(t, `keelson remove kube-vip 2>&1 | grep 'change cluster.endpoint'
			mkdir -p /var/lib/keelson/config.d
			printf 'cluster.endpoint = ""\nplugins.kube-vip.address = "10.77.0.200"\n' >/var/lib/keelson/config.d/alone.toml
			keelson reload`)
		node.Wait(t)
		node.Shell(t, hasAddress+"; keelson remove kube-vip; test ! -e /etc/kubernetes/manifests/kube-vip.yaml; ! "+
			hasAddress)
	})
}
