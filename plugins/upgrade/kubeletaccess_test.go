package upgrade

import (
	"errors"
	"io"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	podPath   = "/api/v1/namespaces/kube-system/pods/kube-proxy-1"
	forbidden = "Forbidden (user=kube-apiserver-kubelet-client, verb=get, resource=nodes, subresource(s)=[proxy])"
)

// runPod has a container run on the node, whose log gives this error and which takes no exec.
func (n *node) runPod(logs string) {
	n.Kube.Put(kubeobject.New("v1", "Pod", systemNamespace, "kube-proxy-1", sdk.Object{
		"spec": sdk.Object{"nodeName": "node-1"},
		"status": sdk.Object{
			"containerStatuses": []sdk.Object{{
				"name": "kube-proxy", "state": sdk.Object{"running": sdk.Object{"startedAt": "now"}},
			}},
		},
	}))
	n.Kube.Handle(podPath+"/log", func(sdk.Request) ([]byte, error) {
		if logs != "" {
			return nil, errors.New(logs)
		}
		return nil, nil
	})
}

func (n *node) allowExec() { n.Kube.HandleStream(podPath+"/exec", func(io.ReadWriter) {}) }

func TestNoCommitWhileLogsOrExecAreBroken(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.runPod(forbidden)
	n.start(n.offer("2.0"))
	n.reboot()
	n.await(upgrade.Trial, "kubectl logs does not work: "+forbidden)
	n.runPod("")
	n.await(upgrade.Trial, "kubectl exec does not work")
	n.allowExec()
	n.await(upgrade.Committed, "")
}

func TestLogsThatOnlyTheCommitCanFixDoNotBlockIt(t *testing.T) {
	t.Parallel()
	cases := map[string]string{"broken before": forbidden, "broken by the release": ""}
	sideBySide(t, cases, func(t *testing.T, before string) {
		n, next := newNode(t, "").boot(), release("2.0")
		next.Kubernetes = "1.34.3"
		n.setAPI("1.33.4")
		n.runPod(before)
		n.allowExec()
		n.start(n.serve("2.0", content(n.pack(next))))
		n.awaitWrite("reboot")
		n.runPod(forbidden)
		if n.boot(); before == "" {
			n.await(upgrade.Trial, forbidden)
		} else {
			n.await(upgrade.Committed, "")
		}
	})
}

func TestLogsThatTheBoardTurnedOffDoNotBlockTheCommit(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.runPod("the server does not allow this method on the requested resource ( pods/log kube-proxy-1)")
	n.allowExec()
	n.upgradeTo(n.offer("2.0"))
}

func TestAControlPlaneTriesLogsAndExecForAWorker(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	n.Board.Node.Role = sdk.Worker
	controlPlane := kubeobject.New("v1", "Node", "", "a", sdk.Object{
		"status": sdk.Object{"conditions": []sdk.Object{{"type": "Ready", "status": "True"}}},
	})
	controlPlane.Set("true", "metadata", "annotations", offerAnnotation)
	n.Kube.Put(controlPlane, kubeobject.New("v1", "Node", "", "node-1", sdk.Object{
		"status": sdk.Object{"nodeInfo": sdk.Object{"bootID": "boot 2"}},
	}))
	n.runPod(forbidden)
	n.boot().start(n.offer("2.0"))
	n.reboot()
	n.await(upgrade.Trial, "no control plane has tried")

	peer := plugintest.New(t, New())
	peer.Describe("")
	checks, host := peer.Component("worker-trials"), peer.Host()
	host.Kube = n.Host().Kube
	if offer := checks.Contributions[0]; !strings.Contains(string(offer.Settings), offerAnnotation) {
		t.Fatalf("it offers %s", offer.Settings)
	}
	drifted := func() bool {
		status, err := checks.Check(t.Context(), host)
		n.must(err)
		return status.Drifted
	}
	answer := func() {
		t.Helper()
		n.eventually("an answer to be due", drifted)
		if n.must(checks.Apply(t.Context(), host)); drifted() {
			t.Fatal("it would answer again")
		}
	}
	answer()
	n.await(upgrade.Trial, forbidden)
	n.runPod("")
	n.allowExec()
	answer()
	n.await(upgrade.Committed, "")
}
