//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

const clusterID = "kubectl get namespace kube-system --output=jsonpath={.metadata.uid}"

// rebootedBy runs a script that makes the node reboot, and returns in the next boot.
func rebootedBy(t *testing.T, node scenario.Node, script string) {
	t.Helper()
	before := node.BootID(t)
	// The reboot may end the script, but a refusal says so.
	if _, err := node.Rig.Run(t.Context(), "sh", "-ec", script); err != nil && strings.Contains(err.Error(), "keelson: ") {
		t.Fatal(err)
	}
	node.Await(t, "the next boot", `[ "$(cat /proc/sys/kernel/random/boot_id)" != `+before+` ]`)
}

// send copies a file into a node by way of standard input, since it is secret.
func send(t *testing.T, node scenario.Node, content, path string) {
	t.Helper()
	command := node.Rig.Command(t.Context(), "sh", "-ec",
		`umask 077; mkdir -p "${1%/*}"; cat >"$1"; sync "$1"`, "sh", path)
	command.Stdin = strings.NewReader(content)
	scenario.Must(t, command.Run())
}

func wantRefused(t *testing.T, node scenario.Node, command, want string) {
	t.Helper()
	if out := node.Shell(t, "! "+command+" 2>&1"); !strings.Contains(out, want) {
		t.Errorf("%s: want a refusal with %q, got %q", command, want, out)
	}
}

func wantCluster(t *testing.T, node scenario.Node, id string) {
	t.Helper()
	waitForAll(t, node)
	if got := node.Await(t, "the API", clusterID); got != id {
		t.Fatalf("%s is in cluster %s, want %s", node.Rig.Name, got, id)
	}
}

func TestClusterRestore(t *testing.T) {
	scenario.Soak(t)
	lab := scenario.NewLab(t)
	node := scenario.Up(t, lab, "a")
	node.Wait(t)
	id := node.Shell(t, clusterID)
	node.Shell(t, "kubectl create configmap before")
	snapshot := node.Shell(t, `base64 "$(keelson cluster snapshot)"`)
	key := node.Shell(t, "keelson cluster snapshot-key")
	scenario.Must(t, node.Rig.Down(t.Context()))

	node.Up(t, "--config", scenario.File(t, "board.toml", "[plugins.kubeadm.site]\nrequired = true\n"))
	node.AwaitStatus(t, "the blank node to ask for a drop-in", func(s scenario.Status) bool {
		return strings.Contains(s.Summary, "drop-in")
	})
	send(t, node, snapshot, "/run/snapshot")
	send(t, node, key, "/run/key")
	const restore = "keelson cluster restore --identity /run/key -"
	wantRefused(t, node, "base64 -d /run/snapshot | keelson cluster restore -", "add --identity")
	wantRefused(t, node, "base64 -d /run/snapshot | head -c 20000 | "+restore, "nothing has changed")
	node.Shell(t, "base64 -d /run/snapshot | "+restore)
	node.Cut(t)
	node.Up(t)
	wantCluster(t, node, id)
	node.Shell(t, "kubectl get configmap before; kubectl create configmap after")

	scenario.Step(t, "over running data", func(t *testing.T) {
		send(t, node, snapshot, "/run/snapshot")
		send(t, node, key, "/run/key")
		rebootedBy(t, node, "base64 -d /run/snapshot | "+restore)
		wantCluster(t, node, id)
		node.Shell(t, "kubectl get configmap before; ls /var/lib/etcd/.set-aside/before-restore-*/member/snap/db")
		wantRefused(t, node, "kubectl get configmap after", "NotFound")
	})
	scenario.Step(t, "factory reset", func(t *testing.T) {
		node.Shell(t, "keelson cluster snapshot")
		rebootedBy(t, node, "keelson reset --yes --factory")
		node.AwaitStatus(t, "a blank node", func(s scenario.Status) bool { return strings.Contains(s.Summary, "drop-in") })
		const findData = "find /etc/kubernetes /var/lib/keelson /var/lib/kubelet /var/lib/etcd " +
			"-name db -o -name '*.tar.gz*' -o -name '*.key' -o -name '*.conf'"
		if left := node.Shell(t, findData); left != "" {
			t.Errorf("these are left:\n%s", left)
		}
	})
}
