//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
)

// The stand-in for Longhorn's manager looks for these.
const (
	delayInstanceManager = "/var/lib/longhorn/standin-hold-instance-manager"
	stuckEnginePod       = "/var/lib/longhorn/standin-stuck-engine-pod"
)

// releases returns the versions of Longhorn, KubeVirt and CDI that are so many behind the newest.
func releases(t *testing.T, behind int) (longhorn, kubevirt, cdi addon.Version) {
	of := func(name string) addon.Version {
		versions := addontest.Versions(t, name)
		return versions[len(versions)-1-behind]
	}
	return of("longhorn"), of("kubevirt"), of("cdi")
}

func addOnBoard(t *testing.T, behind int) string {
	longhorn, kubevirt, cdi := releases(t, behind)
	return fixture.AddOnBoard(longhorn.String(), kubevirt.String(), cdi.String())
}

// TestComponents is one node's life with every add-on, from the real manifests.
// The add-ons' own programs are played by image/test/standins/addons.
func TestComponents(t *testing.T) {
	lab := scenario.NewLab(t)
	options := append(scenario.WithStandIns(t, addOnBoard(t, 1), addOnBoard(t, 0)),
		"--config", scenario.File(t, "board.toml", addOnBoard(t, 1)),
		"--add", scenario.File(t, "hold", "held")+":"+delayInstanceManager)
	node := scenario.Up(t, lab, "addons", options...)
	step := func(name string, part func(*testing.T, scenario.Node)) {
		scenario.Step(t, name, func(t *testing.T) { part(t, node) })
	}
	step("a stuck Longhorn does not delay KubeVirt", onlyStorageWaitsForTheInstanceManager)
	step("all converge", allConverge)
	step("a second boot changes no object", secondBootChangesNothing)
	step("deployed while degraded is not ready", degradedIsNotReady)
	step("a stuck engine image is recycled", stuckEngineImageIsRecycled)
	step("a stale mount is cleaned", staleMountIsCleaned)
	step("upgrade", upgradeAddOns)
	step("a slow pull", slowPull)
	step("vnc", screenIsOffered)
	step("removal", removeAddOns)
}

// awaitComponent returns the component once accept accepts it.
func awaitComponent(
	t *testing.T, node scenario.Node, name, what string, accept func(scenario.Component) bool,
) (found scenario.Component) {
	t.Helper()
	node.AwaitStatus(t, name+" "+what, func(s scenario.Status) bool {
		at := slices.IndexFunc(s.Components, func(c scenario.Component) bool { return c.Name == name })
		if at >= 0 {
			found = s.Components[at]
		}
		return at >= 0 && accept(found)
	})
	return found
}

func awaitMessage(t *testing.T, node scenario.Node, name, words string) {
	t.Helper()
	awaitComponent(t, node, name, "to say "+words, func(c scenario.Component) bool {
		return c.State != "ready" && strings.Contains(c.Message+c.LastFailure, words)
	})
}

// configure lays a drop-in over the board.
func configure(t *testing.T, node scenario.Node, dropIn, text string) {
	t.Helper()
	node.Run(t, "sh", "-ec",
		`mkdir -p /var/lib/keelson/config.d; echo "$2" >"/var/lib/keelson/config.d/$1.toml"; keelson reload`, "sh", dropIn,
		text)
}

func wantOutput(t *testing.T, node scenario.Node, script, want string) {
	t.Helper()
	if got := node.Shell(t, script); got != want {
		t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

func onlyStorageWaitsForTheInstanceManager(t *testing.T, node scenario.Node) {
	node.Wait(t, "kubevirt")
	node.Wait(t, "cdi")
	awaitMessage(t, node, "longhorn", "InstanceManager")
	if _, err := node.Rig.Run(t.Context(), "keelson", "wait", "storage", "--timeout", "1s"); err == nil {
		t.Error("storage is ready without its InstanceManager")
	}
}

const csiMounts = `kubectl -n longhorn-system get daemonset longhorn-csi-plugin -o ` +
	`jsonpath='{..volumeMounts[*].mountPath}'`

func allConverge(t *testing.T, node scenario.Node) {
	node.Run(t, "rm", delayInstanceManager)
	node.Wait(t)
	for _, c := range node.Status(t).Components {
		if c.State == "not-applicable" {
			t.Logf("%s does not apply: %s", c.Name, c.Message)
		} else if c.State != "ready" {
			node.Wait(t, c.Name) // a best-effort one may be later than the node
		}
	}
	wantOutput(t, node, csiMounts, "/usr/local/sbin/nsmounter")
	wantOutput(t, node, `kubectl get cdiconfig config -o jsonpath={.status.importProxy.HTTPSProxy}`,
		"http://169.254.100.1:3128")
	wantOutput(t, node, `kubectl get storageclass -o jsonpath='{.items[*].parameters.numberOfReplicas}'`, "1 1")
	wantOutput(t, node, `kubectl get network-attachment-definitions -o jsonpath='{.items[*].metadata.name}'`, "lan")
	wantOutput(t, node, `kubectl --kubeconfig /run/access/debug auth can-i delete pods || true`, "no")
}

// keelsonsWrites lists each object that Keelson has a field in, and when it last
// changed one. Leases are renewed by design, and the Node's condition changes with each boot.
const keelsonsWrites = `
kinds=$(kubectl api-resources --verbs=list -o name |
	grep -Ev '^(events|leases|componentstatuses|endpoints$)' | paste -sd,)
kubectl get "$kinds" -A --show-managed-fields -o json |
	jq -r '.items[] | . as $o | .metadata.managedFields[]? | select(.manager | startswith("keelson"))
	| select($o.kind != "Node" or .subresource != "status")
	| [$o.kind, $o.metadata.namespace, $o.metadata.name, $o.metadata.uid, .manager, .time] | @tsv' | sort`

func secondBootChangesNothing(t *testing.T, node scenario.Node) {
	before := strings.Split(node.Shell(t, keelsonsWrites), "\n")
	if !slices.ContainsFunc(before, func(line string) bool { return strings.HasPrefix(line, "KubeVirt\t") }) {
		t.Fatalf("the list of Keelson's objects is wrong: %q", before)
	}
	node.Run(t, "sync")
	node.Cut(t)
	node.Up(t)
	node.Wait(t)
	// The API called the InstanceManager running all along.
	node.Shell(t, `ids=$(ctr containers list -q 'labels."io.kubernetes.container.name"==instance-manager')
[ -n "$ids" ]; ctr tasks list | grep RUNNING | grep -F "$ids"`)
	wantSameLines(t, before, strings.Split(node.Shell(t, keelsonsWrites), "\n"))
}

func wantSameLines(t *testing.T, before, after []string) {
	t.Helper()
	only := func(a, b []string) []string {
		return slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
	}
	if !slices.Equal(before, after) {
		t.Fatalf("before: %q\nafter: %q", only(before, after), only(after, before))
	}
	t.Logf("%d objects are as they were", len(before))
}

func degradedIsNotReady(t *testing.T, node scenario.Node) {
	for _, name := range []string{"kubevirt", "cdi"} {
		resource := fmt.Sprintf("-n %s %[1]s/%[1]s", name)
		node.Shell(t, "kubectl annotate "+resource+" standin.keelson.dev/degraded=true")
		awaitMessage(t, node, name, "Degraded=False")
		wantOutput(t, node, "kubectl get "+resource+" -o jsonpath={.status.phase}", "Deployed")
		node.Shell(t, "kubectl annotate "+resource+" standin.keelson.dev/degraded-")
	}
	// What an operator owns can be changed only through its custom resource.
	node.Shell(t, "kubectl -n kubevirt scale deployment virt-controller --replicas=0")
	node.Await(t, "the edit to be reverted",
		`kubectl -n kubevirt get deployment virt-controller -o jsonpath={.spec.replicas} | grep -x 1`)
	node.Wait(t)
}

func stuckEngineImageIsRecycled(t *testing.T, node scenario.Node) {
	scenario.Soak(t)
	const uid = `kubectl -n longhorn-system get pods -l longhorn.io/engine-image -o jsonpath='{.items[0].metadata.uid}'`
	node.Shell(t, uid+" >"+stuckEnginePod)
	awaitMessage(t, node, "longhorn", "engine image")
	node.Wait(t, "longhorn")
	if node.Shell(t, uid) == node.Run(t, "cat", stuckEnginePod) {
		t.Error("the stuck pod is still there")
	}
}

func staleMountIsCleaned(t *testing.T, node scenario.Node) {
	const staging = "/var/lib/kubelet/plugins/kubernetes.io/csi/driver.longhorn.io/0/globalmount"
	node.Shell(t, "mkdir -p "+staging+"; mount -t tmpfs /dev/longhorn/gone "+staging)
	node.Await(t, "the mount to go", "! mountpoint "+staging)
}

const runningReleases = `kubectl -n longhorn-system get setting current-longhorn-version -o jsonpath='{.value} '
kubectl -n kubevirt get kubevirt kubevirt -o jsonpath='{.status.observedKubeVirtVersion} '
kubectl get cdi cdi -o jsonpath={.status.observedVersion}`

func upgradeAddOns(t *testing.T, node scenario.Node) {
	longhorn, kubevirt, cdi := releases(t, 0)
	want := longhorn.Tag() + " " + kubevirt.Tag() + " " + cdi.Tag()
	configure(t, node, "release", addOnBoard(t, 0))
	node.Wait(t)
	wantOutput(t, node, runningReleases, want)
	wantOutput(t, node, csiMounts, "/usr/local/sbin/nsmounter")

	configure(t, node, "release", addOnBoard(t, 1))
	node.Await(t, "three refused downgrades", `keelson status | grep -c 'never replaced by the older' | grep -x 3`)
	wantOutput(t, node, runningReleases, want)
	configure(t, node, "release", addOnBoard(t, 0))
	node.Wait(t)
}

func slowPull(t *testing.T, node scenario.Node) {
	scenario.Soak(t)
	const (
		stall = 12 * time.Second
		image = "127.0.0.1:5000/slow/cdi-operator"
	)
	node.Shell(t, `mkdir /var/slow; tar -C /var/slow -xf `+fixture.SlowArchive+`; echo slow >/run/pace
systemd-run `+fixture.StandInPath+` registry 127.0.0.1:5000 /var/slow /run/pace`)
	configure(t, node, "pull", "[images]\npull = true")
	node.Wait(t)
	configure(t, node, "slow",
		fmt.Sprintf("[components.cdi]\nstall = %q\n[plugins.cdi.replace_images]\n'quay.io/kubevirt/cdi-operator' = '%s:1'",
			stall, image))
	pulling := func(c scenario.Component) bool { return strings.Contains(c.Progress, "pulled") }
	before := awaitComponent(t, node, "cdi", "to see the pull", pulling)
	time.Sleep(stall + stall/4)
	if now := awaitComponent(t, node, "cdi", "to see the pull", pulling); now.Failures != before.Failures ||
		now.Progress == before.Progress {
		t.Errorf("a moving pull went from %+v to %+v", before, now)
	}

	node.Shell(t, "echo frozen >/run/pace")
	frozen := awaitComponent(t, node, "cdi", "to stall", func(c scenario.Component) bool {
		return c.Failures > before.Failures
	})
	t.Log(frozen.LastFailure)
	for _, want := range []string{"stalled", "Deployment cdi/cdi-operator", image} {
		if !strings.Contains(frozen.LastFailure, want) {
			t.Errorf("the report of a frozen pull lacks %q", want)
		}
	}
	node.Shell(t, "echo fast >/run/pace")
	node.Wait(t, "cdi")
}

func screenIsOffered(t *testing.T, node scenario.Node) {
	node.Shell(t, `echo '{"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", `+
		`"metadata": {"name": "guest"}, "status": {"phase": "Running"}}' | kubectl create -f -`)
	const greeting = `perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(shift) or die $!; print scalar <$s>' ` +
		"/run/keelson/vnc/default.guest"
	node.Shell(t, "systemd-run --unit=viewer keelson vnc default/guest 5901")
	if got := node.Await(t, "the screen", greeting); got != "RFB 003.008" {
		t.Errorf("the screen said %q", got)
	}
	node.Shell(t, `if bash -c ': </dev/tcp/127.0.0.1/5901'; then exit 1; fi`)
	node.Shell(t, "setpriv --reuid=65534 --regid=65534 --clear-groups "+greeting+" 2>&1 | grep 'Permission denied'")
	node.Shell(t, "systemctl kill --signal=KILL viewer")
	node.Await(t, "the socket to close with its caller", "! "+greeting)
}

const addOnLeftovers = `all=$(kubectl get \
	namespaces,crds,apiservices,clusterroles,clusterrolebindings,priorityclasses,storageclasses -o name)
echo "$all" | grep -E 'longhorn|kubevirt|cdi|machines' || true`

func removeAddOns(t *testing.T, node scenario.Node) {
	node.Shell(t, `kubectl create -f - <<EOF
{"apiVersion": "longhorn.io/v1beta2", "kind": "Volume",
  "metadata": {"namespace": "longhorn-system", "name": "precious"}}
{"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "DataVolume", "metadata": {"name": "imported"}}
EOF`)
	for name, data := range map[string]string{
		"longhorn": "precious", "kubevirt": "default/guest",
		"cdi": "default/imported",
	} {
		if out := node.Shell(t, "! keelson remove "+name+" 2>&1"); !strings.Contains(out, data) ||
			!strings.Contains(out, "--delete-data") {
			t.Errorf("the removal of %s was refused with %q", name, out)
		}
	}
	node.Shell(t, "kubectl -n longhorn-system get volumes.longhorn.io/precious; kubectl get vmi/guest datavolume/imported")

	const timesOut = "! keelson remove longhorn --delete-data --timeout 1s 2>&1"
	if out := node.Shell(t, timesOut); !strings.Contains(out, "not finished") {
		t.Errorf("a removal that timed out said %q", out)
	}
	node.Shell(t, "keelson remove kubevirt --delete-data --timeout 1ms || true; kubectl delete datavolume imported; "+
		"keelson remove cdi --timeout 1ms || true")
	if !testing.Short() {
		node.Cut(t)
		node.Up(t)
	}
	for _, name := range []string{"longhorn", "longhorn-node", "kubevirt", "cdi"} {
		awaitMessage(t, node, name, "it was removed")
	}
	wantOutput(t, node, addOnLeftovers, "")
	node.Wait(t)
}
