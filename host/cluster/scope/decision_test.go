package scope

import (
	"context"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/cluster/readers"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

type workerFacts struct{ sdk.Facts }

func (workerFacts) Node(context.Context) (sdk.NodeFacts, error) {
	return sdk.NodeFacts{Name: "w", Role: sdk.Worker}, nil
}

func TestAWorkerAheadOfItsControlPlanesGoesWithoutANewComponent(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	self := workerFacts{}.Node
	connect := func(kubeconfig string) *kube.Client {
		client := kube.New(kube.Options{Node: self})
		t.Cleanup(client.Close)
		client.Use(kubeconfig)
		return client
	}
	server, ctx := kubetest.Start(t), t.Context()
	kubelet, err := server.Kubelet("w")
	must(err)
	applier, client := connect(server.Kubeconfig), connect(kubelet)
	worker := &Coordinator{Env: feature.Env{Facts: workerFacts{}}, Kube: client, api: client.For(feature.FieldManager)}
	claim := position{Stamp: kube.Stamp{Config: "a"}}
	grant := func(reached func(decision) bool, sets ...string) decision {
		t.Helper()
		must(readers.Grant(ctx, applier, feature.FieldManager, leaseRef(), readers.Needs{Sets: sets}))
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			s, err := worker.decide(ctx, "new", claim)
			if err == nil && reached(s) {
				return s
			} else if time.Now().After(deadline) {
				t.Fatalf("it decides %+v (%v)", s, err)
			}
		}
	}

	worker.members.self, _ = self(ctx) // from the cluster that it had before
	if s, err := worker.decide(ctx, "new", claim); err == nil {
		t.Fatalf("a node that is just joining does not wait: %+v", s)
	}
	s := grant(decision.uninstalled, "old")
	if !s.status.Ready || s.status.RecheckIn == 0 ||
		!strings.Contains(strings.Join(s.status.Warnings, ""), "not installed") {
		t.Errorf("the status is %+v", s.status)
	}
	must(applier.StampSet(ctx, kube.Set{Name: "new", Manager: feature.FieldManager, Stamp: claim.Stamp}))
	grant(func(s decision) bool { return s.part == follows }, "old", "new")
}
