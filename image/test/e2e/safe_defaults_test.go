//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	// hostAgent is a DaemonSet that exceeds baseline. It takes a namespace and a name.
	hostAgent = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %s, name: %s},
  spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
    spec: {hostNetwork: true, terminationGracePeriodSeconds: 1, containers: [{` + idleContainer + `}]}}}}
`
	tryPod      = "kubectl run tried --dry-run=server --image=" + labimages.ProbeImage
	auditLog    = controlplane.AuditDir + "/audit.log"
	etcdSockets = `awk '$4 == "0A" && $2 ~ /:094[BC]$/ { print $2 }' /proc/net/tcp /proc/net/tcp6 | sort | xargs`
	// onLoopback is 127.0.0.1:2379 and 2380, as the kernel writes them.
	onLoopback = "0100007F:094B 0100007F:094C"
)

// within repeats a script inside the node for at most a minute, and shows its last try.
func within(t *testing.T, node scenario.Node, script string) {
	t.Helper()
	node.Run(t, "sh", "-c", `end=$(($(date +%s) + 60))
		until sh -ec "$1" >/dev/null 2>&1; do [ $(date +%s) -lt $end ] || exec sh -exc "$1"; sleep 0.5; done`, "sh", script)
}

func TestSafeDefaults(t *testing.T) {
	addon := "{apiVersion: v1, kind: Namespace, metadata: {name: own}}\n---\n" +
		fmt.Sprintf(hostAgent, "own", "agent") + "---\n" + fmt.Sprintf(hostAgent, "default", "agent")
	node := scenario.Up(t, scenario.NewLab(t), "safe",
		"--add", scenario.File(t, "agent.yaml", addon)+":"+sdk.ManifestsDir+"/agent/")
	node.Wait(t)

	t.Run("etcd is on loopback", func(t *testing.T) {
		wantOutput(t, node, etcdSockets, onLoopback)
		wantOutput(t, node, "keelson cluster members --json | jq -r '.[].datastore'", "leader")
	})
	t.Run("a node at rest adds nothing to the audit log", func(t *testing.T) {
		// A whole period of the kubelet's lease spans every other heartbeat. The boot's last writes may spoil the first.
		within(t, node, `
			renewed() { kubectl --namespace=kube-node-lease get lease safe --output=jsonpath={.spec.renewTime}; }
			next() { last=$(renewed); while [ "$(renewed)" = "$last" ]; do sleep 1; done; }
			next; lines=$(wc -l <`+auditLog+`); next
			[ -z "$(tail -n +$((lines + 1)) `+auditLog+`)" ]`)
	})
	t.Run("the audit log says who wrote a Secret, and not what", func(t *testing.T) {
		node.Shell(t, "kubectl create secret generic till --from-literal=pin=hunter2")
		node.Shell(t, "keelson kubeconfig >/run/printed; kubectl --kubeconfig=/run/printed get secret till")
		wantOutput(t, node, `jq -r 'select(.requestURI | test("default/secrets")) | .verb + " " + .user.username' `+auditLog,
			"create kubernetes-admin\nget system:serviceaccount:kube-system:keelson-operator")
		wantOutput(t, node, "stat -c %a "+auditLog+"; ! grep -e hunter2 -e aHVudGVyMg "+auditLog, "600")
	})
	t.Run("only add-ons exceed baseline", func(t *testing.T) {
		node.Shell(t, "kubectl create namespace shop; kubectl --namespace=shop wait --for=create serviceaccount/default")
		for _, namespace := range []string{"default", "shop"} {
			node.Shell(t, tryPod+" --namespace="+namespace)
			wantRefused(t, node, tryPod+" --privileged --namespace="+namespace, "violates PodSecurity")
		}
		node.Shell(t, "kubectl delete pods --selector=app=agent")
		node.Shell(t, "kubectl label namespace shop pod-security.kubernetes.io/enforce=privileged")
		within(t, node, "kubectl get pods --selector=app=agent | grep Running; "+tryPod+" --privileged --namespace=shop")
	})
	t.Run("the control plane's memory is promised to no pod", func(t *testing.T) {
		kibibytes := func(field string) string {
			return "$(kubectl get node safe --output=jsonpath={.status." + field + ".memory} | tr -d Ki)"
		}
		wantOutput(t, node, `cd /sys/fs/cgroup;
			limit=$(cat memory/kubepods*/memory.limit_in_bytes || cat kubepods*/memory.max)
			kept=$((`+kibibytes("capacity")+` / 1024 - limit / 1048576))
			[ $kept -ge 128 ] && echo enough || echo $kept MiB`, "enough")
		// It only asks, and leaves what etcd and CoreDNS have always requested.
		node.Shell(t, `kubectl run greedy --image=`+labimages.ProbeImage+` --dry-run=client --output=json -- sleep |
			jq --arg size $((`+kibibytes("allocatable")+` - 300 * 1024))Ki \
				'.spec.containers[0].resources.requests.memory = $size' |
			kubectl create --filename=-`)
		within(t, node, "kubectl get pod greedy --output=json | grep 'Insufficient memory'")
	})
	t.Run("the API server verifies the kubelet", func(t *testing.T) {
		const logs = "kubectl --namespace=kube-system logs etcd-safe --tail=1"
		within(t, node, logs)
		// With Keelson frozen, nothing repairs the certificate, and the kubelet serves one of another authority.
		pid := fmt.Sprint(node.Status(t).PID)
		defer node.Run(t, "kill", "-CONT", pid)
		node.Shell(t, `kill -STOP `+pid+`; cd /etc/kubernetes/pki
			cp etcd/server.key /var/lib/kubelet/pki/kubelet.key; cp etcd/server.crt /var/lib/kubelet/pki/kubelet.crt
			systemctl restart kubelet`)
		within(t, node, logs+" 2>&1 | grep 'signed by unknown authority'")
	})
}
