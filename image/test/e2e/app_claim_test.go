//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
)

// ledger is an app as a chart would have it: it names no storage class, and does not run as root.
const ledger = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %s}
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1234, runAsGroup: 1234, fsGroup: 4321}
      containers:
        - name: ledger
          image: ` + labimages.ProbeImage + `
          args: [sleep]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Mi}}}
`

const theirClass = `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: theirs, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/theirs
`

const (
	// asLedger runs the rest of the line as the pod's user, in the pod's volume. The image has no shell of its own.
	asLedger = `cd /proc/$(pgrep --uid 1234 --exact probe)/root/data; setpriv --reuid=1234 --regid=1234 --groups=4321 `

	defaultClasses = `kubectl get storageclass | awk '$2 == "(default)" { print $1 }'`
)

func withLedger(t *testing.T, node string) []string {
	file := scenario.File(t, "ledger.yaml", fmt.Sprintf(ledger, node))
	return []string{"--add", file + ":" + sdk.ManifestsDir + "/ledger/"}
}

// writeToLedger returns the volume's folder on the node.
func writeToLedger(t *testing.T, admin, node scenario.Node) string {
	t.Helper()
	node.Shell(t, asLedger+"sh -ec 'echo 42 >orders; sync orders .'")
	folder := admin.Shell(t, "kubectl get persistentvolumes --output=jsonpath={.items[*].spec.local.path}")
	wantOutput(t, node, "stat --format=%u:%g "+folder+"/orders", "1234:4321")
	return folder
}

func ledgerSurvivesACut(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Shell(t, asLedger+"sh -c 'echo 43 >unsynced'")
	node.Cut(t)
	node.Up(t)
	node.Wait(t)
	wantOutput(t, node, asLedger+"sh -c 'cat *'", "42")
}

func ledgerGoesWithItsClaim(t *testing.T, admin, node scenario.Node, folder string) {
	t.Helper()
	admin.Shell(t, "keelson pause ledger; kubectl delete statefulset/ledger persistentvolumeclaim/data-ledger-0")
	admin.Await(t, "the volume to be deleted", `[ -z "$(kubectl get persistentvolumes --output=name)" ]`)
	wantOutput(t, node, "ls -A $(dirname "+folder+")", "")
}

func TestAppClaim(t *testing.T) {
	node := scenario.Up(t, scenario.NewLab(t), "a", withLedger(t, "a")...)
	node.Wait(t)
	wantOutput(t, node, defaultClasses, "keelson-local")
	folder := writeToLedger(t, node, node)
	if !strings.HasPrefix(folder, "/var/lib/local-storage/pvc-") {
		t.Errorf("the volume is in %s", folder)
	}
	scenario.Step(t, "its data survives a power cut", func(t *testing.T) {
		scenario.Soak(t)
		ledgerSurvivesACut(t, node)
	})
	scenario.Step(t, "and goes with the claim", func(t *testing.T) { ledgerGoesWithItsClaim(t, node, node, folder) })
}

// TestAppClaimsWaitForTheBoardsOwnDefault keeps the board's class out of the cluster at first, as a slow add-on does.
func TestAppClaimsWaitForTheBoardsOwnDefault(t *testing.T) {
	scenario.Soak(t)
	var options []string
	for file, content := range map[string]string{
		"gate/component.toml":   "[[ready]]\napi_version = 'v1'\nkind = 'ConfigMap'\nname = 'go'\nnamespace = 'default'\n",
		"theirs/component.toml": "needs = ['gate']\n",
		"theirs/class.yaml":     theirClass,
	} {
		options = append(options, "--add", scenario.File(t, "file", content)+":"+sdk.ManifestsDir+"/"+file)
	}
	node := scenario.Up(t, scenario.NewLab(t), "a", options...)
	node.Wait(t, "local-storage")
	wantOutput(t, node, "kubectl get storageclass --output=name; "+defaultClasses,
		"storageclass.storage.k8s.io/keelson-local")
	node.Run(t, "kubectl", "create", "configmap", "go")
	node.Wait(t, "theirs")
	wantOutput(t, node, defaultClasses, "theirs")
}

func TestAppClaimOnAWorker(t *testing.T) {
	scenario.Soak(t)
	lab, plan := scenario.NewLab(t), fixture.Folder(t.TempDir())
	scenario.Must(t, plan.PlanSiteAt(t.Context(), firstAddress+":6443", "a=control-plane", "x=worker"))
	admin := scenario.Up(t, lab, "a", append(plan.DropIn("a"), withLedger(t, "x")...)...)
	worker := scenario.Up(t, lab, "x", append(plan.DropIn("x"), withLedger(t, "x")...)...)
	admin.Wait(t)
	folder := writeToLedger(t, admin, worker)

	scenario.Step(t, "a drain finishes, and the pod comes back to its data", func(t *testing.T) {
		worker.Shell(t, "keelson drain; if pgrep --uid 1234; then exit 1; fi; keelson uncordon")
		worker.Await(t, "the pod", asLedger+"grep 42 orders")
	})
	scenario.Step(t, "it goes with the claim", func(t *testing.T) { ledgerGoesWithItsClaim(t, admin, worker, folder) })
	scenario.Step(t, "a node with the folder takes over from one that is gone", func(t *testing.T) {
		admin.Run(t, "keelson", "resume", "ledger")
		worker.Await(t, "the new pod", asLedger+"true")
		folder := writeToLedger(t, admin, worker)
		worker.Cut(t)
		admin.Shell(t, "mkdir -p "+folder+"; echo copy >"+folder+"/orders; kubectl delete node x")
		admin.Await(t, "the label", "kubectl get node a --show-labels | grep kubernetes.io/$(basename "+folder+")")
		admin.Shell(t, `keelson pause ledger
			kubectl patch statefulset ledger --patch '{"spec": {"template": {"spec": {"nodeSelector": null}}}}'
			kubectl delete pod ledger-0 --force --ignore-not-found`)
		admin.Await(t, "the pod to have the folder", asLedger+"grep copy orders")
	})
	scenario.Step(t, "the class gives way to another default", func(t *testing.T) {
		admin.Run(t, "sh", "-ec", `printf %s "$1" | kubectl create --filename=-`, "sh", theirClass)
		admin.Await(t, "one default class", `[ "$(`+defaultClasses+`)" = theirs ]`)
	})
}

// TestAppClaimsWaitForLonghorn has no Longhorn images, so it sees the minutes before Longhorn has made its class.
func TestAppClaimsWaitForLonghorn(t *testing.T) {
	scenario.Soak(t)
	addontest.Versions(t, "longhorn") // skips without the manifests
	node := scenario.Up(t, scenario.NewLab(t), "a", "--config", scenario.File(t, "board.toml", "[plugins.longhorn]\n"))
	node.Wait(t, "local-storage")
	wantOutput(t, node, "kubectl get storageclass --output=name; "+defaultClasses,
		"storageclass.storage.k8s.io/keelson-local")
}
