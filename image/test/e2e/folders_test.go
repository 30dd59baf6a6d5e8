//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
)

const (
	idleContainer = `name: main, image: "` + labimages.ProbeImage + `", args: [sleep]`

	// policyFolder has webhooks that never answer.
	policyFolder = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: policy}, spec: {selector: {matchLabels: {app: policy}},
  template: {metadata: {labels: {app: policy}}, spec: {containers: [{` + idleContainer + `}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {selector: {app: policy}, ports: [{port: 443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
  - &hook {name: namespaces.example.com, failurePolicy: Ignore, timeoutSeconds: 3, sideEffects: None,
    admissionReviewVersions: [v1], clientConfig: {service: {name: policy, namespace: default}},
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}
  - {<<: *hook, name: everything.example.com,
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}]}
`
	networkFolder = `
{apiVersion: v1, kind: Namespace, metadata: {name: net}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: net},
  spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {
    hostNetwork: true, tolerations: [{operator: Exists}], containers: [{` + idleContainer + `}],
    volumes: [{name: conf, hostPath: {path: /etc/cni/net.d}}]}}}}
`
	barePodFolder = `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "${keelson.secret.db}"}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {volumes: [{name: scratch, emptyDir: {sizeLimit: 1Mi}}],
  containers: [{` + idleContainer + `, envFrom: [{secretRef: {name: login}}],
    ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}],
    volumeMounts: [{name: scratch, mountPath: /scratch}]}]}}
`
	// installCNI does the agent's work.
	installCNI = `range=$(kubectl get nodes -o jsonpath='{.items[0].spec.podCIDR}') && test -n "$range" &&
echo '{"cniVersion": "1.0.0", "name": "net", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "'$range'"}}]}' >/etc/cni/net.d/10-net.conflist`
)

// TestComponentsFolders has folders that could wait for each other, and a pod with no controller.
func TestComponentsFolders(t *testing.T) {
	scenario.Soak(t)
	options := []string{"--config", scenario.File(t, "config.toml", "[plugins.node]\nnetwork = 'none'\n")}
	add := func(folder, file, text string) {
		options = append(options, "--add", scenario.File(t, file, text)+":"+sdk.ManifestsDir+"/"+folder+"/")
	}
	add("policy", "policy.yaml", policyFolder)
	add("net", "net.yaml", networkFolder)
	add("bare", "bare.yaml", barePodFolder)
	add("bare", "component.toml", "[secrets.db]\n")
	node := scenario.Up(t, scenario.NewLab(t), "folders", options...)

	scenario.Step(t, "the network and DNS come before the webhooks", func(t *testing.T) {
		node.Wait(t, "net")
		node.Await(t, "the node's pod range", installCNI)
		node.Wait(t)
		node.Shell(t, `made() { kubectl get "$@" -o jsonpath='{.metadata.creationTimestamp}' | tr -dc 0-9; }
			test "$(made validatingwebhookconfiguration policy)" -ge "$(made -n kube-system deployment coredns)"`)
	})
	comesBack := func(t *testing.T, script string) {
		const uid = `kubectl get pod bare -o jsonpath='{.metadata.uid}'`
		old := node.Shell(t, uid)
		node.Shell(t, "uid="+old+"\n"+script)
		node.Await(t, "a new pod", `uid=$(`+uid+`) && test "$uid" != `+old)
		node.Wait(t, "bare")
	}
	scenario.Step(t, "an evicted pod is made again", func(t *testing.T) {
		comesBack(t, `head -c 4194304 /dev/zero >/var/lib/kubelet/pods/$uid/volumes/kubernetes.io~empty-dir/scratch/big`)
	})
	scenario.Step(t, "a changed site secret restarts its reader", func(t *testing.T) {
		comesBack(t, `umask 077; mkdir -p `+sdk.StateDir+`/config.d
			echo "plugins.manifests.secrets.bare.db = 'from-the-site'" >`+sdk.StateDir+`/config.d/bare.toml
			keelson reload`)
	})
}
