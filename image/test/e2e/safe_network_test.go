//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	awaitProbeImage = "ctr images list --quiet | grep -q lab/probe"
	podAddresses    = `kubectl get pods -A -o json | jq -r '.items[] | select(.spec.hostNetwork | not) | ` +
		`.status.podIP // empty'`
	// closedServer lets only pods named friend reach the one named server. It takes its labels.
	closedServer = `kubectl create -f - <<EOF
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: server, labels: {%s}}, spec: {
  podSelector: {matchLabels: {run: server}}, ingress: [{from: [{podSelector: {matchLabels: {run: friend}}}]}]}}
EOF`
	allowUnenforced = `keelson.dev/allow-unenforced: "true"`
)

// runProbe starts a pod on a node, and returns once it runs.
func runProbe(t *testing.T, admin scenario.Node, on, name string, args ...string) {
	t.Helper()
	admin.Run(t, append([]string{"kubectl", "run", name, "--image=" + labimages.ProbeImage,
		`--overrides={"spec": {"nodeName": "` + on + `", "terminationGracePeriodSeconds": 1}}`, "--"}, args...)...)
	admin.Run(t, "kubectl", "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+name)
}

// TestSafeStaleAddresses has an EndpointSlice that no controller corrects, as when the controller manager is away.
func TestSafeStaleAddresses(t *testing.T) {
	scenario.Soak(t)
	node := scenario.Up(t, scenario.NewLab(t), "n1")
	node.Wait(t)
	node.Await(t, "the probe's image", awaitProbeImage)
	for _, app := range []string{"shop", "bank", "mail"} {
		runProbe(t, node, "n1", app, "serve", app)
	}
	old := strings.Fields(node.Shell(t, podAddresses))
	node.Shell(t, `kubectl create -f - <<EOF
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: behind}, addressType: IPv4, endpoints: [
  {nodeName: n1, addresses: [`+strings.Join(old, "]}, {nodeName: n1, addresses: [")+`]}]}
EOF`)
	cut := func(t *testing.T) {
		before := strings.Fields(node.Shell(t, podAddresses))
		node.Cut(t)
		node.Up(t)
		node.Wait(t)
		logSincePowerOn(t, node, "is ready")
		node.Await(t, "the apps to run", `[ "$(pgrep -fc '^[^ ]*probe serve')" = 3 ]`)
		for _, address := range slices.Concat(old, before) {
			wantOutput(t, node, "curl --silent --http0.9 --max-time 0.5 "+address+":8080 || true", "")
		}
		node.Await(t, "each app to answer where the API has it", `for app in shop bank mail; do
			[ "$(curl --silent --http0.9 --max-time 1 $(kubectl get pod $app -o jsonpath={.status.podIP}):8080)" = $app ]; done`)
	}
	node.Run(t, "sync")
	scenario.Step(t, "after a power cut no pod answers at an old address", cut)
	scenario.Step(t, "nor after another", func(t *testing.T) {
		node.Shell(t, "grep -lx held-by-keelson /run/cni/networks/keelson/"+old[0])
		cut(t)
	})
	scenario.Step(t, "they are freed once nothing names them", func(t *testing.T) {
		node.Run(t, "kubectl", "delete", "endpointslice", "behind")
		node.Await(t, "the leases to go", "! grep -rq held-by-keelson /run/cni/networks")
	})
	scenario.Step(t, "a controller manager that waits out its own lease is not ready", func(t *testing.T) {
		const holder = "kubectl get lease -n kube-system kube-controller-manager -o jsonpath={.spec.holderIdentity}"
		dead := node.Shell(t, holder)
		node.Shell(t, "kill -KILL $(pidof kube-controller-manager)")
		node.AwaitStatus(t, "the crash to show", func(status scenario.Status) bool {
			return slices.ContainsFunc(status.Components, func(c scenario.Component) bool {
				return c.Name == "controllers" && c.State != "ready"
			})
		})
		if node.Wait(t, "controllers"); node.Shell(t, holder) == dead {
			t.Fatalf("controllers is ready, and the lease is still that of %s", dead)
		}
	})
}

func TestSafePolicyIsRefusedWhereItCannotBeEnforced(t *testing.T) {
	scenario.Soak(t)
	const addon = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: addon}, ` +
		`spec: {podSelector: {}}}`
	node := scenario.Up(t, scenario.NewLab(t), "n1", "--init", string(osimage.OpenRC))
	node.Wait(t)
	if node.Shell(t, "nft --check 'table inet t { chain c { queue num 1; }; }' 2>/dev/null && echo can || true") == "can" {
		t.Skip("this machine's kernel can enforce policies")
	}
	awaitStatusText(t, node, "CONFIG_NFT_QUEUE")
	node.Shell(t, "keelson kubeconfig >/run/printed")
	refusal := node.Await(t, "a policy to be refused",
		"! "+strings.Replace(fmt.Sprintf(closedServer, ""), "create",
			"--kubeconfig=/run/printed create --dry-run=server 2>&1", 1))
	if !strings.Contains(refusal, "node n1 cannot enforce NetworkPolicy") ||
		!strings.Contains(refusal, "CONFIG_NFT_QUEUE") {
		t.Fatalf("got: %s", refusal)
	}
	node.Shell(t, fmt.Sprintf(closedServer, allowUnenforced))

	node.Cut(t)
	node.Up(t, "--add", scenario.File(t, "policy.yaml", addon)+":/usr/share/keelson/manifests/addon/")
	node.Wait(t)
	awaitStatusText(t, node, "NETWORK POLICIES ARE NOT ENFORCED on this node (2 in all")
}

// TestSafePolicyIsEnforced runs its pods on a worker with Debian's kernel, since this
// machine's need not be able to enforce.
func TestSafePolicyIsEnforced(t *testing.T) {
	scenario.Soak(t)
	lab, plan := scenario.NewLab(t), fixture.Folder(t.TempDir())
	scenario.Must(t, plan.PlanSiteAt(t.Context(), firstAddress+":6443", "a=control-plane", "x=worker"))
	admin := scenario.Up(t, lab, "a", plan.DropIn("a")...)
	worker := scenario.Up(t, lab, "x",
		append(plan.DropIn("x"), "--qemu", "--config", scenario.File(t, "board.toml", qemuBoard))...)
	awaitReadyAfterBoot(t, worker)
	worker.Await(t, "the probe's image", awaitProbeImage)

	// serve returns the address of a new Service.
	serve := func(name string) string {
		runProbe(t, admin, "x", name, "serve", name)
		return admin.Shell(t, "kubectl expose pod "+name+" --port=8080 -o jsonpath={.spec.clusterIP}")
	}
	server, open := serve("server"), serve("open")
	// heard reads the logs of every boot.
	heard := func(pod string) string { return "cat /var/log/pods/default_" + pod + "_*/*/*.log" }
	wantSilence := func(t *testing.T) {
		t.Helper()
		wantOutput(t, worker, heard("stranger")+"; "+heard("prisoner"), "")
	}
	// friendGetsThrough uses a new pod, which the enforcer has to learn of.
	friendGetsThrough := func(t *testing.T) {
		t.Helper()
		admin.Run(t, "kubectl", "delete", "pod", "friend", "--ignore-not-found")
		runProbe(t, admin, "x", "friend", "knock", server)
		admin.Await(t, "the friend to get through", "kubectl logs friend | grep server")
	}
	const nothingOfIt = "! pidof netpol && ! nft list tables | grep network-polic"

	scenario.Step(t, "with no policy there is no rule and no enforcer", func(t *testing.T) {
		friendGetsThrough(t)
		worker.Shell(t, nothingOfIt)
	})
	scenario.Step(t, "policies apply from a pod's first packet", func(t *testing.T) {
		admin.Shell(t, fmt.Sprintf(closedServer, allowUnenforced)+`
kubectl create -f - <<EOF
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: prisoner, labels: {`+allowUnenforced+`}},
  spec: {podSelector: {matchLabels: {run: prisoner}}, policyTypes: [Egress]}}
EOF`)
		worker.Await(t, "the enforcer to listen", "grep . /proc/net/netfilter/nfnetlink_queue")
		runProbe(t, admin, "x", "stranger", "knock", server)
		runProbe(t, admin, "x", "prisoner", "knock", open)
		runProbe(t, admin, "x", "visitor", "watch", "kubernetes.default.svc.cluster.local.")
		friendGetsThrough(t)
		worker.Await(t, "a pod that no policy selects to look a name up", heard("visitor")+" | grep ' is '")
		wantSilence(t)
		t.Log(worker.Shell(t, "grep VmRSS /proc/$(pidof netpol)/status"))
	})
	scenario.Step(t, "and while the enforcer is down", func(t *testing.T) {
		// On this signal it takes its own rules away, and then lingers.
		pid := worker.Shell(t, "pid=$(pidof netpol); kill -INT $pid; echo $pid")
		worker.Await(t, "its successor", "pidof netpol | grep -vw "+pid)
		friendGetsThrough(t)
		wantSilence(t)
	})
	scenario.Step(t, "and through a power cut", func(t *testing.T) {
		worker.Run(t, "sync")
		worker.Cut(t)
		worker.Up(t)
		awaitReadyAfterBoot(t, worker)
		worker.Await(t, "every pod to knock again", `[ "$(pgrep -fc '^[^ ]*probe knock')" = 3 ]`)
		friendGetsThrough(t)
		wantSilence(t)
	})
	scenario.Step(t, "a new containerd gets a new enforcer", func(t *testing.T) {
		pid := worker.Shell(t, "pidof netpol; systemctl restart containerd")
		worker.Await(t, "its successor", "pidof netpol | grep -vw "+pid)
	})
	scenario.Step(t, "the last policy takes it all away", func(t *testing.T) {
		admin.Run(t, "kubectl", "delete", "networkpolicies", "--all")
		worker.Await(t, "both to get through", heard("stranger")+" | grep server; "+heard("prisoner")+" | grep open")
		worker.Await(t, "the enforcer and its rules to go", nothingOfIt)
	})
}
