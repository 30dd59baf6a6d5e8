//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	lastRelease    = "a47da3e"
	lastKubernetes = "1.34.3"

	lastBoard  = "[plugins.upgrade]\nsettle = '1s'\n"
	stepsBoard = lastBoard + "oldest_kubernetes = '" + lastKubernetes + "'\n"
	// The kubelet then trusts no API server, which nothing but logs and exec would show.
	brokenLogs = "[plugins.kubeadm]\nkubelet.authentication.x509.clientCAFile = '/etc/kubernetes/pki/front-proxy-ca.crt'\n"

	trialDropIn = "/var/lib/keelson/config.d/trial.toml"
)

const makeBelongings = `
kubectl create namespace shop
kubectl --namespace=shop create configmap prices --from-literal=tea=3
kubectl --namespace=shop create secret generic till --from-literal=pin=pin-4711
kubectl --namespace=shop create service clusterip till --tcp=80
kubectl --namespace=shop create deployment probe --image=` + labimages.ProbeImage +
	` -- /usr/local/bin/probe watch ` + rig.ServiceName + `
kubectl create --filename=- <<'END'
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: orders.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Order, plural: orders}
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
END
kubectl wait --for=condition=Established crd/orders.example.com
echo '{"apiVersion": "example.com/v1", "kind": "Order", "metadata": {"name": "first"}, "data": {"cups": 2}}' |
	kubectl --namespace=shop create --filename=-
keelson cluster snapshot
sync`

const listBelongings = `
kubectl --namespace=shop get configmap/prices secret/till service/till \
	deployment/probe order/first --output=json >/run/belongings
jq --compact-output '.items[] | [.kind, .metadata.uid, .data, .spec.clusterIP]' /run/belongings
sha256sum /etc/kubernetes/pki/ca.key /etc/kubernetes/pki/sa.key`

// The kubelet is asked first, so that a step in between cannot make it look ahead.
const kubeletAndAPI = `
kubelet=$("$(readlink /proc/"$(pgrep -xo kubelet)"/exe)" --version)
api=$(kubectl get --raw /version)
echo "${kubelet#* v}" "$(echo "$api" | jq -r '.gitVersion[1:]')"`

// buildLastRelease returns that release's own keelson-image, which finds its source beside it.
func buildLastRelease(t *testing.T) string {
	t.Helper()
	dir := scenario.BigFolder(t)
	const script = `git cat-file -e "$1^{commit}" || { echo "this clone lacks $1: run git fetch --unshallow" >&2; exit 1; }
		git archive "$1" | tar -x -C "$2"; make -C "$2" build VERSION="$1"`
	inCheckout(t, "sh", "-ec", script, "sh", lastRelease, dir)
	return filepath.Join(dir, "bin", "keelson-image")
}

// oldNode is one that the last release built.
type oldNode struct {
	upgradable
	belongings string
	// snapshot is the plain content of the one that it took.
	snapshot string
}

// wantWorking uses the node as its owner would.
func (n oldNode) wantWorking(t *testing.T, kubernetes string) {
	t.Helper()
	waitForAll(t, n.Node)
	awaitKubernetes(t, n.Node, kubernetes, kubernetes, kubernetes)
	if now := n.Await(t, "the objects and the keys", listBelongings); now != n.belongings {
		t.Fatalf("before the upgrade the node had\n%s\nand now it has\n%s", n.belongings, now)
	}
	if plainSnapshot(t, n.Node, "manual-*") != n.snapshot {
		t.Fatal("the snapshot from before the upgrade has changed")
	}
	n.Await(t, "the workload's log to show a look-up", "kubectl --namespace=shop logs deployment/probe | grep ' is '")
	n.Await(t, "exec", "kubectl --namespace=kube-system exec etcd-"+n.Rig.Name+" -- etcd --version")
	n.Shell(t, "kubectl create configmap written; kubectl delete configmap written")
}

// etcdVersion is that of etcd's cluster, and so of its data.
func (n oldNode) etcdVersion(t *testing.T) string {
	t.Helper()
	return n.Await(t, "etcd's version",
		`curl -fs http://127.0.0.1:2381/metrics | sed -n 's/^etcd_cluster_version{.*="\(.*\)"} 1$/\1/p' | grep .`)
}

func (n oldNode) logProgress(t *testing.T) {
	t.Helper()
	out, err := n.Rig.Run(t.Context(), "sh", "-c", `keelson upgrade; keelson why kubernetes-version
		grep image: /etc/kubernetes/manifests/*; grep . `+controlplane.TriedKubeletFile+" "+controlplane.ReachedKubeletFile+`
		ls -l /var/lib/keelson/snapshots`)
	t.Log(out, err)
}

func (n oldNode) step(t *testing.T, name string, part func(t *testing.T)) {
	t.Helper()
	scenario.Step(t, name, func(t *testing.T) {
		defer n.logProgress(t)
		part(t)
	})
}

func TestUpgradeFromTheLastRelease(t *testing.T) {
	scenario.Soak(t)
	between, err := programs.VersionsBetween(lastKubernetes, programs.DefaultKubernetes)
	scenario.Must(t, err)
	oldTool := buildLastRelease(t)
	t.Run("to the next minor", func(t *testing.T) { upgradeFromTheLastRelease(t, oldTool, nil, between[0]) })
	t.Run("to the newest", func(t *testing.T) {
		upgradeFromTheLastRelease(t, oldTool, between, programs.DefaultKubernetes)
	})
}

func upgradeFromTheLastRelease(t *testing.T, oldTool string, between []string, target string) {
	steps := append(between, target)
	lab := scenario.NewLab(t)
	n := oldNode{upgradable: upgradable{releases: scenario.NewReleases(t, lab)}}
	bad := n.release(t, "2.0", "--kubernetes", target, "--config", scenario.File(t, "board.toml", stepsBoard+brokenLogs))
	good := n.release(t, "2.1", "--kubernetes", target, "--config", scenario.File(t, "board.toml", stepsBoard))
	n.Node = scenario.Up(t, lab.WithTool(oldTool), "n1",
		n.releases.Options("1.0", "--config", scenario.File(t, "board.toml", lastBoard))...)
	n.releases.ServeTo(t, n.Node)
	waitForAll(t, n.Node)
	n.Shell(t, "echo '"+fmt.Sprintf(hostAgent, "default", "agent")+"' | kubectl create --filename=-")
	n.Shell(t, makeBelongings+"; grep -q pin-4711 /var/lib/etcd/member/snap/db")
	n.belongings, n.snapshot = n.Shell(t, listBelongings), plainSnapshot(t, n.Node, "manual-*")
	n.wantWorking(t, lastKubernetes)
	oldEtcd := n.etcdVersion(t)

	n.step(t, "a trial runs the old Kubernetes, and is not committed without logs", func(t *testing.T) {
		send(t, n.Node, "plugins.upgrade.trial = '5m'\n", trialDropIn)
		n.Run(t, "keelson", "reload")
		n.start(t, bad, "--allow-stop")
		n.AwaitUpgrade(t, bad.Version, upgrade.Trial)
		n.Await(t, "logs to be all that the trial lacks",
			"keelson upgrade | tee /dev/stderr | grep 'kubectl logs does not work'")
		if got := n.Await(t, "the versions", kubeletAndAPI); got != lastKubernetes+" "+lastKubernetes {
			t.Errorf("on trial, the kubelet and the API server are at %s", got)
		}
	})
	n.step(t, "the last release works after the fallback", func(t *testing.T) {
		if status := n.AwaitUpgrade(t, bad.Version, upgrade.FellBack); !strings.Contains(status.Reason, "kubectl logs") {
			t.Errorf("it fell back for another reason: %s", status)
		}
		n.wantCommitted(t, "a", "1.0")
		n.wantWorking(t, lastKubernetes)
		if now := n.etcdVersion(t); now != oldEtcd {
			t.Errorf("the trial took etcd from %s to %s", oldEtcd, now)
		}
	})
	n.step(t, "a good release is committed", func(t *testing.T) {
		n.Shell(t, "rm "+trialDropIn+"; sync; keelson reload")
		n.start(t, good, "--allow-stop")
		n.AwaitUpgrade(t, good.Version, upgrade.Committed)
	})
	for i, version := range steps {
		// Each step is cut at another stage, and the last one again as its kubelet starts.
		pod := []string{"kube-apiserver", "kube-scheduler", "etcd"}[i%3]
		n.step(t, fmt.Sprintf("the power fails at %s of %s", pod, version), func(t *testing.T) {
			n.cutAt(t, pod, version, steps[i:])
		})
	}
	n.step(t, "the power fails as the last kubelet starts", func(t *testing.T) {
		n.Await(t, "the last kubelet", `readlink /proc/"$(pgrep -xo kubelet)"/exe | grep -F /`+target+"/")
		n.Cut(t)
		n.Up(t)
	})
	n.step(t, "nothing is lost", func(t *testing.T) {
		n.wantCommitted(t, "b", good.Version)
		n.wantWorking(t, target)
		if now := n.etcdVersion(t); now == oldEtcd && target == programs.DefaultKubernetes {
			t.Errorf("etcd is still at %s", now)
		}
		var got []string
		for file := range strings.FieldsSeq(n.Shell(t, "cd /var/lib/keelson/snapshots; ls before-upgrade-*")) {
			send(t, n.Node, plainSnapshot(t, n.Node, file), "/run/snapshot")
			got = append(got, n.Shell(t, "tar -xOf /run/snapshot cluster.json | jq -r '.version[1:]'"))
		}
		n.Await(t, "the last release's snapshot to be encrypted", "! ls /var/lib/keelson/snapshots/*.tar.gz")
		if want := append([]string{lastKubernetes}, between...); !slices.Equal(slices.Compact(got), want) {
			t.Errorf("the snapshots from before the steps are of %q, want %q", got, want)
		}
	})
	n.step(t, "the safe defaults have arrived", func(t *testing.T) {
		wantOutput(t, n.Node, etcdSockets, onLoopback)
		n.Await(t, "the Secret to be encrypted", "! grep -q pin-4711 /var/lib/etcd/member/snap/db")
		wantRefused(t, n.Node, tryPod+" --privileged", "violates PodSecurity")
		n.Shell(t, "kubectl delete pods --selector=app=agent; kubectl get secrets; test -s "+auditLog)
		n.Await(t, "the privileged workload to come back", "kubectl get pods --selector=app=agent | grep Running")
	})
}

// cutAt cuts the power once the kubelet has been given a step's pod, or a later step's.
func (n oldNode) cutAt(t *testing.T, pod, version string, fromHere []string) {
	t.Helper()
	const manifests = " /etc/kubernetes/manifests/"
	reached := "grep -F -e :v" + strings.Join(fromHere, " -e :v") + manifests + pod + ".yaml"
	if pod == "etcd" {
		kubeadm := controlplane.StepsDir + "/" + version + "/kubeadm"
		reached = `kubeadm=` + kubeadm + `; [ -x $kubeadm ] || kubeadm=kubeadm
			image=$($kubeadm config images list --kubernetes-version ` + version + ` | grep /etcd:); grep -F "$image"` +
			manifests + "etcd.yaml"
	}
	n.Await(t, pod+" of "+version, "keelson why kubernetes-version >&2 || true; "+reached)
	n.Cut(t)
	n.Up(t)
	var kubelet, api addon.Version
	versions := strings.Fields(n.Await(t, "the kubelet and the API server to run again", kubeletAndAPI))
	scenario.Must(t, kubelet.UnmarshalText([]byte(versions[0])))
	scenario.Must(t, api.UnmarshalText([]byte(versions[1])))
	scenario.Must(t, controlplane.CheckKubelet(kubelet, api))
}
