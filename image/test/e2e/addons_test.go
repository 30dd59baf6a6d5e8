//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const smallBoard = `
[plugins.access]
kubeconfig = "/run/agent/admin"
registration = "/var/lib/fleet/join.yaml"
debug.kubeconfig = "/run/agent/debug"

[plugins.proxy]
url = "http://fleet:hunter2@127.0.0.1:3128"
bridge_address = "169.254.100.1"
`

// TestComponentsSmall has the plugins that need no operator share one boot.
func TestComponentsSmall(t *testing.T) {
	options := append(documentedExamples(t), "--config", scenario.File(t, "config.toml", smallBoard))
	node := scenario.Up(t, scenario.NewLab(t), "small", options...)
	node.Wait(t)
	step := func(name string, part func(*testing.T, scenario.Node)) {
		scenario.Step(t, name, func(t *testing.T) { part(t, node) })
	}
	step("the documented examples run", examplesAreApplied)
	step("the debug user only reads", debugUserOnlyReads)
	step("kubeconfigs are kept fresh", kubeconfigsAreKeptFresh)
	step("a registration is applied and never pruned", registrationIsNeverPruned)
	step("pulls and pods reach the proxy", proxyIsUsed)
	step("the proxy's password stays secret", proxyPasswordStaysSecret)
	step("removal", smallPluginsAreRemoved)
}

// documentedExamples returns the options that add both examples of the manifests
// page, with the pause program standing in for every image of theirs.
func documentedExamples(t *testing.T) []string {
	const withoutProbes = `
[[patches]]
kind = "Deployment"
name = "local-path-provisioner"
merge.spec.template.spec.containers = [{ name = "local-path-provisioner", ` +
		`startupProbe."$patch" = "delete", livenessProbe."$patch" = "delete", readinessProbe."$patch" = "delete" }]
`
	var options []string
	for name, more := range map[string]string{"local-path-provisioner": withoutProbes, "system-upgrade-controller": ""} {
		versions := addontest.Versions(t, name)
		upstream, dest := filepath.Join(addontest.Dir(t, name), versions[len(versions)-1].String()), sdk.ManifestsDir+"/"+name
		options = append(options, "--add", upstream+":"+dest,
			"--add", scenario.File(t, "component.toml", exampleOf(t, name)+more)+":"+dest+"/")
	}
	for i, image := range []string{
		"docker.io/rancher/local-path-provisioner:v0.0.37", "docker.io/library/busybox:1.37.0",
		"docker.io/rancher/system-upgrade-controller:v0.20.1", "docker.io/rancher/kubectl:v1.30.3",
	} {
		options = append(options, "--add", fmt.Sprintf("%s:%s/idle-%d.tar", idleImage(t, image), wellknown.ImagesDir, i))
	}
	return options
}

func exampleOf(t *testing.T, name string) string {
	checkout, err := osimage.FindCheckout()
	scenario.Must(t, err)
	page, err := os.ReadFile(filepath.Join(checkout, "docs/plugins/manifests.md"))
	scenario.Must(t, err)
	example := regexp.MustCompile("(?s)## Example: " + name + ".*?```toml\n(.*?)```").FindSubmatch(page)
	if example == nil {
		t.Fatalf("docs/plugins/manifests.md has no example for %s", name)
	}
	return string(example[1])
}

func idleImage(t *testing.T, name string) string {
	c, err := cache.Default(io.Discard)
	scenario.Must(t, err)
	store, err := labimages.NewStore(c, programs.Options{})
	scenario.Must(t, err)
	paths, err := store.Get(t.Context(), "pause")
	scenario.Must(t, err)
	image := oci.Image{Name: name, Entrypoint: "/usr/local/bin/local-path-provisioner", Layers: []tree.Tree{{}}}
	image.Layers[0].Program(image.Entrypoint, paths["pause"])
	archive, err := os.Create(filepath.Join(t.TempDir(), "image.tar"))
	scenario.Must(t, err)
	scenario.Must(t, errors.Join(image.WriteArchive(archive), archive.Close()))
	return archive.Name()
}

func examplesAreApplied(t *testing.T, node scenario.Node) {
	node.Run(t, "keelson", "wait", "--timeout=1m", "system-upgrade-controller") // which is not required
	addontest.WantText(t, node.Shell(t, `
kubectl get storageclass
kubectl get configmap --namespace=local-path-storage local-path-config --output=jsonpath={.data}
kubectl get configmap --namespace=system-upgrade default-controller-env --output=yaml
kubectl get plans.upgrade.cattle.io --all-namespaces
kubectl auth can-i create jobs --namespace=system-upgrade --as=system:serviceaccount:system-upgrade:system-upgrade`),
		"local-path (default)", "/var/lib/local-path", "busybox:1.37.0", "PULL_POLICY: IfNotPresent")
}

const asDebugUser = "kubectl --kubeconfig=/run/agent/debug "

func debugUserOnlyReads(t *testing.T, node scenario.Node) {
	node.Shell(t, asDebugUser+"get nodes,pods,deployments,storageclasses --all-namespaces")
	// A static pod runs before the API has its mirror, which nothing needs.
	node.Await(t, "etcd's mirror pod", "kubectl get pod --namespace=kube-system etcd-small")
	node.Shell(t, asDebugUser+"logs --namespace=kube-system --tail=1 etcd-small")
	for _, request := range []string{
		"get secrets --all-namespaces", "get secret --namespace=kube-system keelson-debug", "create configmap mine",
		"exec --namespace=kube-system etcd-small -- etcd --version", "get --raw=/api/v1/nodes/small/proxy/pods",
	} {
		addontest.WantText(t, node.Shell(t, "! "+asDebugUser+request+" 2>&1"), "forbidden")
	}
}

func kubeconfigsAreKeptFresh(t *testing.T, node scenario.Node) {
	node.Shell(t, `cd /run/agent && cp debug /run/revoked && echo spoilt >admin && chmod 644 admin
kubectl delete secret --namespace=kube-system keelson-debug`)
	node.Await(t, "both kubeconfigs to work again", `cd /run/agent
[ "$(stat -c %a admin debug | xargs)" = "600 600" ]
[ "$(cat debug)" != "$(cat /run/revoked)" ]
kubectl --kubeconfig=admin get secrets
kubectl --kubeconfig=debug get nodes`)
}

const fleetRegistration = `apiVersion: fleet.example.com/v1
kind: Site
metadata: {name: here, namespace: fleet}
---
apiVersion: v1
kind: Namespace
metadata: {name: fleet}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sites.fleet.example.com}
spec:
  group: fleet.example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: agent}
data: {server: fleet.example.com}
`

func registrationIsNeverPruned(t *testing.T, node scenario.Node) {
	const uids = "kubectl get configmap/agent --output=jsonpath={.metadata.uid}; " +
		"kubectl get sites/here --namespace=fleet --output=jsonpath={.metadata.uid}"
	drop := func(text string) {
		node.Run(t, "sh", "-ec", `mkdir -p /var/lib/fleet; printf %s "$0" >/var/lib/fleet/join.yaml`, text)
	}
	drop(fleetRegistration)
	before := node.Await(t, "the registration", uids)

	firstDocument, _, _ := strings.Cut(fleetRegistration, "---")
	drop(strings.Replace(firstDocument, "here", "there", 1))
	node.Await(t, "the shorter file to be applied", "kubectl get sites/there --namespace=fleet")
	drop(fleetRegistration[:60])
	node.Await(t, "the cut file to be reported", "keelson why access-registration | grep 'join.yaml:'")
	node.Shell(t, "rm /var/lib/fleet/join.yaml")
	node.Wait(t, "access-registration")
	if after := node.Shell(t, uids); after != before {
		t.Errorf("the objects %s became %s", before, after)
	}
}

// recordingProxy stands in for a management proxy. It logs each request and refuses it.
const recordingProxy = `
$| = 1;
$server = IO::Socket::INET->new(LocalPort => 3128, Listen => 5, ReuseAddr => 1) or die;
while ($client = $server->accept) {
	while (<$client>) { print; last if /^\r$/ }
	print $client "HTTP/1.1 403 Forbidden\r\nContent-Length: 8\r\n\r\nrecorded";
	close $client;
}`

func proxyIsUsed(t *testing.T, node scenario.Node) {
	node.Run(t, "systemd-run", "--unit=recording-proxy", "perl", "-MIO::Socket::INET", "-e", recordingProxy)
	node.Await(t, "a pod to reach the proxy on the bridge",
		`ip netns exec "$(ls /run/netns | head -n 1)" curl -sm2 http://169.254.100.1:3128 | grep recorded`)
	node.Shell(t, "kubectl run puller --image=registry.example.com/app:1")
	addontest.WantText(t, node.Await(t, "a pull to reach the proxy",
		"journalctl --unit=recording-proxy | grep -A4 'CONNECT registry.example.com:443' | grep Authorization"),
		"Basic ZmxlZXQ6aHVudGVyMg==") // fleet:hunter2

	node.Shell(t, "ip address del 169.254.100.1/32 dev cni0")
	node.Await(t, "the address to come back", "ip address show cni0 | grep 169.254.100.1")
}

func proxyPasswordStaysSecret(t *testing.T, node scenario.Node) {
	node.Await(t, "the failed pull to be reported", "kubectl get events | grep 'Failed to pull'")
	leaks := node.Shell(t, `
{ keelson status --json; journalctl; systemctl show containerd;
	kubectl get events,configmaps --all-namespaces --output=yaml; cat /proc/[0-9]*/cmdline; } 2>&1 |
	grep -a 'hunter[2]' || true
find /run/keelson /var/lib/keelson /var/log -type f -perm /077 -exec grep -l 'hunter[2]' {} + || true`)
	if leaks != "" {
		t.Errorf("the password is in: %s", leaks)
	}
}

func smallPluginsAreRemoved(t *testing.T, node scenario.Node) {
	node.Shell(t, "keelson remove --yes access; keelson remove --yes proxy")
	node.Await(t, "their traces to go", `
[ -z "$(ls /run/agent)" ]
[ -z "$(kubectl get clusterrolebinding keelson-debug --ignore-not-found 2>&1)" ]
[ -z "$(ip address show cni0 | grep 169.254.100.1)" ]
[ -z "$(grep -a _PROXY "/proc/$(systemctl show --value --property=MainPID containerd)/environ" 2>&1)" ]`)
	node.Wait(t)
}
