//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"regexp"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	olderKubernetes = "1.36.3"
	newerKubernetes = programs.DefaultKubernetes
)

// powerCycle boots the node with other options, as after flashing another image.
func powerCycle(t *testing.T, node scenario.Node, options ...string) {
	t.Helper()
	node.Run(t, "sync")
	node.Cut(t)
	node.Up(t, options...)
}

// awaitKubernetes goes by the programs that answer and the containers that run.
func awaitKubernetes(t *testing.T, node scenario.Node, kubelet, controlPlane, proxy string) {
	t.Helper()
	want := strings.Join([]string{kubelet, controlPlane, controlPlane, controlPlane, proxy}, " ")
	node.Await(t, "the kubelet, API server, controller manager, scheduler and kube-proxy to be at "+want, `
		running() { ctr -n k8s.io containers ls | grep -F "$(ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" { print $1 }')" |
			grep -o "$1:v[0-9.]*" | cut -d: -f2; }
		got=$(echo $(kubectl get node `+node.Rig.Name+
		` --output=jsonpath={.status.nodeInfo.kubeletVersion}) $(kubectl get --raw /version | jq -r .gitVersion) \
			$(running kube-controller-manager) $(running kube-scheduler) $(running kube-proxy) | tr -d v)
		echo "$got" >&2; [ "$got" = "`+want+`" ]`)
}

func awaitText(t *testing.T, node scenario.Node, text string) {
	t.Helper()
	node.Await(t, "the status to say "+text,
		`keelson status >/run/status || true; tail -n 1 /run/status >&2; grep -F '`+text+`' /run/status`)
}

// TestUpgradeKubernetesAlone has no slots, so an image counts as committed when it boots.
func TestUpgradeKubernetesAlone(t *testing.T) {
	scenario.Soak(t)
	node := scenario.Up(t, scenario.NewLab(t), "a", "--kubernetes", olderKubernetes)
	node.Wait(t)
	node.Shell(t, "kubectl create configmap before")
	scenario.Step(t, "a failure restores the old pods", func(t *testing.T) {
		board := scenario.File(t, "board.toml",
			"[plugins.kubeadm]\nupgrade_timeout = '1m'\nextra_args.api_server = { no-such-flag = 'x' }\n")
		powerCycle(t, node, "--kubernetes", newerKubernetes, "--config", board)
		awaitText(t, node, "failed, and "+olderKubernetes+" runs again")
		awaitKubernetes(t, node, newerKubernetes, olderKubernetes, olderKubernetes)
		awaitText(t, node, "unknown flag: --no-such-flag")
		node.Wait(t, "cluster-dns")
	})
	scenario.Step(t, "the control plane follows the image", func(t *testing.T) {
		powerCycle(t, node, "--kubernetes", newerKubernetes, "--config=")
		waitForAll(t, node)
		awaitKubernetes(t, node, newerKubernetes, newerKubernetes, newerKubernetes)
		node.Shell(t, "kubectl get configmap before; kubectl create configmap after; "+
			"ls /var/lib/keelson/snapshots/before-upgrade-*")
		t.Log(node.Shell(t, "keelson status || true"))
	})
	scenario.Step(t, "the older image runs and downgrades nothing", func(t *testing.T) {
		powerCycle(t, node, "--kubernetes", olderKubernetes)
		waitForAll(t, node)
		awaitKubernetes(t, node, olderKubernetes, newerKubernetes, newerKubernetes)
		awaitText(t, node, "the control plane stays at "+newerKubernetes)
		node.Shell(t, "kubectl get configmap before after")
		node.StartProbe(t)
	})
}

// backdater signs certificates again, as if two years ago. Lab nodes share the workstation's clock.
type backdater struct{ issuers []tls.Certificate }

func newBackdater(t *testing.T, controlPlane scenario.Node) (b backdater) {
	t.Helper()
	for _, name := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		pair := []byte(controlPlane.Shell(t, "cd /etc/kubernetes/pki; cat "+name+".crt "+name+".key"))
		issuer, err := tls.X509KeyPair(pair, pair)
		scenario.Must(t, err)
		b.issuers = append(b.issuers, issuer)
	}
	return b
}

var (
	plainCertificate    = regexp.MustCompile(`(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----`)
	embeddedCertificate = regexp.MustCompile(`client-certificate-data: \S+`)
)

// expire leaves an authority as it is, and has the first one sign a leaf that signed itself.
func (b backdater) expire(t *testing.T, text string) string {
	block, _ := pem.Decode([]byte(text))
	leaf, err := x509.ParseCertificate(block.Bytes)
	if scenario.Must(t, err); leaf.IsCA {
		return text
	}
	issuer := b.issuers[0]
	for _, candidate := range b.issuers {
		if leaf.CheckSignatureFrom(candidate.Leaf) == nil {
			issuer = candidate
		}
	}
	leaf.NotBefore, leaf.NotAfter = time.Now().AddDate(-2, 0, 0), time.Now().AddDate(-1, 0, 0)
	block.Bytes, err = x509.CreateCertificate(rand.Reader, leaf, issuer.Leaf, leaf.PublicKey, issuer.PrivateKey)
	scenario.Must(t, err)
	return strings.TrimSpace(string(pem.EncodeToMemory(block)))
}

// expireAll stops Keelson, which would renew them at once, and returns the files that it changed.
func (b backdater) expireAll(t *testing.T, node scenario.Node) (changed []string) {
	t.Helper()
	node.Shell(t, "systemctl kill --signal=STOP keelson")
	for file := range strings.FieldsSeq(node.Shell(t,
		"grep -rlE 'BEGIN CERTIFICATE|client-certificate-data' /etc/kubernetes /var/lib/kubelet/pki")) {
		before := node.Run(t, "cat", file)
		after := plainCertificate.ReplaceAllStringFunc(before, func(text string) string { return b.expire(t, text) })
		after = embeddedCertificate.ReplaceAllStringFunc(after, func(line string) string {
			key, value, _ := strings.Cut(line, " ")
			text, err := base64.StdEncoding.DecodeString(value)
			scenario.Must(t, err)
			return key + " " + base64.StdEncoding.EncodeToString([]byte(b.expire(t, string(text))))
		})
		if after != before {
			send(t, node, after+"\n", file)
			changed = append(changed, file)
		}
	}
	return changed
}

func TestUpgradeCertificatesAndAWorker(t *testing.T) {
	scenario.Soak(t)
	lab := scenario.NewLab(t)
	a := scenario.Up(t, lab, "a", "--kubernetes", olderKubernetes,
		"--config", scenario.File(t, "board.toml", "[cluster]\nendpoint = '10.77.0.10:6443'\n"))
	a.Wait(t)
	invitation := scenario.File(t, "site.toml", a.Shell(t, "keelson cluster invite --role worker")+"\n")
	x := scenario.Up(t, lab, "x", "--kubernetes", olderKubernetes, "--add", invitation+":"+dropInFile)
	waitForAll(t, x)

	scenario.Step(t, "every certificate has expired, and the token is gone", func(t *testing.T) {
		a.Await(t, "the worker's renewal", "kubectl --namespace=kube-public get configmaps | grep keelson-renewal")
		a.Shell(t, "kubectl --namespace=kube-system delete secrets --field-selector=type=bootstrap.kubernetes.io/token")
		b := newBackdater(t, a)
		onWorker, onControlPlane := b.expireAll(t, x), b.expireAll(t, a)
		if len(onWorker) < 2 || len(onControlPlane) < 14 {
			t.Fatalf("only these have expired: %q and %q", onWorker, onControlPlane)
		}
		t.Logf("expired: %d on the worker and %d on the control plane", len(onWorker), len(onControlPlane))
		powerCycle(t, a)
		powerCycle(t, x)
		waitForAll(t, a, x)
		a.Await(t, "a log by way of the worker's kubelet", `kubectl --namespace=kube-system logs --tail=1 \
			"$(kubectl --namespace=kube-system get pods --selector=k8s-app=kube-proxy \
				--field-selector=spec.nodeName=x --output=name)"`)
		if report := a.Shell(t, "kubeadm certs check-expiration"); strings.Contains(report, "invalid") {
			t.Errorf("kubeadm finds:\n%s", report)
		}
	})
	const taints = "kubectl get node x --output=jsonpath={.spec.taints}"
	scenario.Step(t, "a worker that is ahead runs, and is tainted", func(t *testing.T) {
		powerCycle(t, x, "--kubernetes", newerKubernetes)
		waitForAll(t, x)
		awaitText(t, x, "is ahead of the control plane")
		a.Await(t, "the taint", taints+" | grep version-skew")
	})
	scenario.Step(t, "the control plane catches up", func(t *testing.T) {
		powerCycle(t, a, "--kubernetes", newerKubernetes)
		awaitKubernetes(t, a, newerKubernetes, newerKubernetes, newerKubernetes)
		a.Await(t, "the taint to go", "found=$("+taints+`); ! echo "$found" | grep version-skew`)
		x.Await(t, "the new kube-proxy", "ctr -n k8s.io containers ls | grep kube-proxy:v"+newerKubernetes)
		waitForAll(t, a, x)
	})
}
