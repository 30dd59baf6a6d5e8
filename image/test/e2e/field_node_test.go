//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	nodeDropIn = "/var/lib/keelson/config.d/50-node.toml"
	// promptBoard skips the kubelet's wait of five minutes after a full disk.
	promptBoard = "[plugins.kubeadm.kubelet]\nevictionPressureTransitionPeriod = \"5s\"\n"
)

func TestFieldNode(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		node := scenario.Up(t, scenario.NewLab(t), "node-"+string(init),
			"--init", string(init), "--config", scenario.File(t, "board.toml", promptBoard))
		faults := []fault{
			{"the link is down", theLinkIsDown},
			{"a new pod subnet", aNewPodSubnetIsRefused},
			{"a kubelet setting is refused", aKubeletSettingIsRefused},
			{"an API server flag is refused", anAPIServerFlagIsRefused},
			{"the disk is full", aFullDiskIsNamed},
			{"etcd is frozen", etcdIsFrozen},
		}
		if init == osimage.OpenRC {
			faults = append(faults, fault{"a supervisor dies", aSupervisorDies})
		}
		suffer(t, node, faults...)
	})
}

func writeNodeDropIn(t *testing.T, node scenario.Node, setting string) {
	t.Helper()
	node.Run(t, "sh", "-ec", `mkdir -p "${1%/*}"; echo "$2" >"$1"; sync`, "sh", nodeDropIn, setting)
}

func removeNodeDropIn(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Shell(t, "rm "+nodeDropIn+"; keelson reload")
}

func theLinkIsDown(t *testing.T, node scenario.Node) {
	const onLoopback = "ip -4 -o address show dev lo scope global"
	containers := node.Shell(t, containerProcesses)
	node.Shell(t, "ip link set eth0 down")
	node.Await(t, "the address to be kept", onLoopback+" | grep .")
	wantLookup(t, node)
	node.Shell(t, "sleep 55") // past fallback_after
	awaitSettled(t, node)
	node.Shell(t, "ip link set eth0 up; ip route replace default dev eth0")
	node.Await(t, "lo to be cleared", "! { "+onLoopback+" | grep .; }")
	wantLookup(t, node)
	wantOutput(t, node, containerProcesses, containers)
}

func aNewPodSubnetIsRefused(t *testing.T, node scenario.Node) {
	writeNodeDropIn(t, node, `cluster.pod_subnet = "10.50.0.0/16"`)
	node.Shell(t, "keelson reload 2>&1 | grep 'was founded with'")
	wantOutput(t, node, "keelson why", "ready")
	removeNodeDropIn(t, node)
}

func aKubeletSettingIsRefused(t *testing.T, node scenario.Node) {
	const cause = " | grep 'must be less than.*50-node.toml:1'"
	writeNodeDropIn(t, node, "plugins.kubeadm.kubelet.imageGCHighThresholdPercent = 70")
	node.Cut(t)
	node.Up(t)
	node.Await(t, "the kubelet's error and the file", "keelson why"+cause)
	node.Await(t, "the last good config", "keelson status | grep 'THE CONFIG IS BROKEN'")
	awaitSettled(t, node)
	removeNodeDropIn(t, node)
}

func anAPIServerFlagIsRefused(t *testing.T, node scenario.Node) {
	writeNodeDropIn(t, node, `plugins.kubeadm.extra_args.api_server.event-ttl = "soon"`)
	// The config's own check may refuse it.
	if node.Shell(t, "keelson reload >/dev/null 2>&1 && echo taken || true") == "taken" {
		node.Await(t, "the last good config", "keelson status | grep 'THE CONFIG IS BROKEN.*event-ttl'")
		awaitSettled(t, node)
	}
	removeNodeDropIn(t, node)
}

func aFullDiskIsNamed(t *testing.T, node scenario.Node) {
	node.Shell(t, "fallocate --length $(($(df --output=avail /var | tail -n 1) - 32768))K /var/filler")
	node.Await(t, "the status to name the disk", "keelson why | grep 'disk that holds .* is full'")
	node.Shell(t, "rm /var/filler")
}

func etcdIsFrozen(t *testing.T, node scenario.Node) {
	gone := freeze(t, node, "etcd")
	node.Await(t, "the status to name etcd", "keelson why | grep 'etcd, which runs and does not answer'")
	node.Await(t, "the kubelet to replace it", gone)
}

func aSupervisorDies(t *testing.T, node scenario.Node) {
	old := node.Shell(t, `cat /run/openrc/options/kubelet/child_pid; kill -KILL "$(cat /run/supervise-kubelet.pid)"`)
	node.Await(t, "the kubelet to be replaced", "pgrep --exact kubelet | grep -vx "+old)
	awaitSettled(t, node)
	wantOutput(t, node, "pgrep --count --exact kubelet", "1")
}

// TestFieldDefaultProxyMode runs kube-proxy as a device does by default, and not as the lab's drop-in has it.
func TestFieldDefaultProxyMode(t *testing.T) {
	scenario.Soak(t)
	node := scenario.Up(t, scenario.NewLab(t), "iptables", "--add",
		scenario.File(t, "mode.toml", `plugins.kubeadm.kube_proxy.mode = ""`)+":/etc/keelson/config.d/50-mode.toml")
	for range 2 {
		awaitSettled(t, node)
		wantLookup(t, node)
		if rules := node.Shell(t, "iptables-save --table nat"); !strings.Contains(rules, "kube-system/kube-dns:dns") {
			t.Fatalf("iptables has no rule for the DNS Service:\n%s", rules)
		}
		node.Cut(t)
		node.Up(t)
	}
}

// TestFieldTaintedLoneNode has the taint that config.toml gives as an example.
func TestFieldTaintedLoneNode(t *testing.T) {
	scenario.Soak(t)
	board := scenario.File(t, "board.toml", `node.taints = ["dedicated=gateway:NoSchedule"]`)
	node := scenario.Up(t, scenario.NewLab(t), "tainted", "--config", board)
	awaitSettled(t, node)
	wantLookup(t, node)
}
