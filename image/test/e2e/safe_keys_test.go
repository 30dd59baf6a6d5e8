//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

// keepCredentials copies what could leave a node, to where it outlasts a power cut.
const keepCredentials = `mkdir /var/lib/copied; cd /var/lib/copied
cp /etc/kubernetes/admin.conf /etc/kubernetes/super-admin.conf .
keelson kubeconfig >printed.conf
for file in *.conf; do kubectl --kubeconfig=$file get secrets; done
sync`

// copiesAreRefused trusts the new CA, so that it is the server that refuses.
const copiesAreRefused = `cd /var/lib/copied
for file in *.conf; do
	kubectl --kubeconfig=$file --certificate-authority=/etc/kubernetes/pki/ca.crt get secrets 2>&1 |
		tee /dev/stderr | grep -q 'must be logged in'
done`

const storeSecret = `kubectl create secret generic kept --from-literal=password=hunter2-kept`

func awaitRotation(t *testing.T, nodes ...scenario.Node) {
	t.Helper()
	for _, node := range nodes {
		node.Await(t, "the rotation to end on "+node.Rig.Name, `keelson why ca-rotation >&2 || true
			grep -c BEGIN /etc/kubernetes/pki/ca.crt | grep -qx 1
			[ ! -e /etc/kubernetes/pki/rotation-key.json ]`)
	}
	waitForAll(t, nodes...)
}

func awaitBothCAs(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Await(t, "both CAs to be trusted",
		"keelson why ca-rotation >&2 || true; grep -c BEGIN /etc/kubernetes/pki/ca.crt | grep -qx 2")
}

func awaitSwitch(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Await(t, "the new CA to sign", `keelson why ca-rotation >&2 || true; cd /etc/kubernetes/pki
		[ -e csr-signer.crt ]; [ "$(sed -n 2p ca.crt)" != "$(sed -n 2p csr-signer.crt)" ]`)
}

func wantSecretKept(t *testing.T, node scenario.Node) {
	t.Helper()
	wantOutput(t, node, "kubectl get secret kept --output=jsonpath={.data.password} | base64 -d", "hunter2-kept")
	wantOutput(t, node, "grep -rl hunter2-kept /var/lib/etcd || true", "")
}

func TestSafeRotationOfALoneNodeOutlastsAPowerCut(t *testing.T) {
	scenario.Soak(t)
	board := scenario.File(t, "board.toml", "[plugins.access]\nkubeconfig = '/run/agent/admin'\n")
	node := scenario.Up(t, scenario.NewLab(t), "a", "--config", board)
	node.Wait(t)
	node.Shell(t, storeSecret+"\n"+keepCredentials+"; cp /run/agent/admin agent.conf; sync")
	wantSecretKept(t, node)

	node.Run(t, "keelson", "cluster", "rotate-ca")
	scenario.Step(t, "the power is cut as the new keys come into use", func(t *testing.T) {
		awaitBothCAs(t, node)
		awaitSwitch(t, node)
		node.Cut(t)
		node.Up(t)
		awaitRotation(t, node)
	})
	scenario.Step(t, "the old credentials are refused, and the cluster works", func(t *testing.T) {
		node.Shell(t, copiesAreRefused)
		wantSecretKept(t, node)
		node.Await(t, "the agent's new kubeconfig", "kubectl --kubeconfig=/run/agent/admin get secrets")
		node.StartProbe(t)
		wantOutput(t, node, `kubectl --namespace=kube-system get configmap extension-apiserver-authentication `+
			`--output=yaml | grep -c BEGIN`, "2")
	})
}

func TestSafeRotationOfASiteShutsOutALostNode(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t, "a=control-plane", "b=control-plane", "w=witness", "x=worker")
	a, x := s.up(t, "a", osimage.Systemd), s.up(t, "x", osimage.OpenRC)
	b, w := s.up(t, "b", osimage.OpenRC), s.up(t, "w", osimage.Systemd)
	waitForAll(t, a, b, w, x)
	a.Shell(t, storeSecret+"\n"+keepCredentials)
	send(t, a, b.Shell(t, "cat /etc/kubernetes/super-admin.conf"), "/var/lib/copied/b.conf")

	scenario.Step(t, "a node that is off blocks it until it is removed", func(t *testing.T) {
		b.Cut(t)
		a.Await(t, "the rotation to be scheduled", "keelson cluster rotate-ca")
		awaitStatusText(t, a, "remove-member b")
		a.Run(t, "keelson", "cluster", "remove-member", "b")
		awaitBothCAs(t, x)
	})
	scenario.Step(t, "the others follow, under their old drop-ins", func(t *testing.T) {
		awaitSwitch(t, a)
		awaitSwitch(t, w)
		awaitRotation(t, a, w, x)
		a.Shell(t, copiesAreRefused)
		wantSecretKept(t, w)
		awaitMembers(t, a, "a:control-plane+ w:witness+ x:worker")
		wantOutput(t, a, "keelson cluster tokens | wc -l", "1")
		podsReachEachOther(t, a, "a", "x")
	})
}
