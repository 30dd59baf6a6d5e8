package kubeadm

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func TestAPurgeWaitsForTheLockAndForAnUpgrade(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	s.node("b").boot()
	a.settle(etcdMemberName)
	must(t, os.Remove(a.Path(purgedFile)))
	put := func(name string, annotations sdk.Object) {
		metadata := sdk.Object{"labels": sdk.Object{controlPlaneRole: ""}, "annotations": annotations}
		a.Kube.Put(kubeobject.New("v1", "Node", "", name, sdk.Object{"metadata": metadata}))
	}
	want := func(purged bool, warning string) {
		t.Helper()
		a.settle(encryptionName)
		if wantText(t, strings.Join(a.Check(encryptionName).Warnings, ""), warning); a.has(purgedFile) != purged {
			t.Fatalf("purged is %t", !purged)
		}
	}
	const claim = "turn.keelson.dev/etcd-purge"
	put("a", sdk.Object{secretsAnnotation: writesEncrypted})
	put("b", sdk.Object{secretsAnnotation: writesEncrypted, claim: "true"})
	want(false, "on node b")

	put("b", sdk.Object{secretsAnnotation: writesEncrypted})
	must(t, store.SaveState(t.Context(), a.Host(), podStateKey, podState{Upgrade: attempt{Pods: podSet{etcdPod: {}}}}))
	want(false, "upgrade of Kubernetes")

	must(t, store.SaveState(t.Context(), a.Host(), podStateKey, podState{}))
	want(true, "")
	if a.Kube.Object(sdk.NodeRef("a")).Get("metadata", "annotations", claim) != nil {
		t.Error("it keeps the lock")
	}

	put("older", sdk.Object{})
	want(true, "node older does not say that it can read encrypted Secrets")
}
