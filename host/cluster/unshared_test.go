package cluster

import (
	"context"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/cluster/readers"
	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestAWorkerAheadOfItsControlPlanesGoesWithoutANewComponent(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	self := func(context.Context) (sdk.NodeFacts, error) { return sdk.NodeFacts{Name: "w", Role: sdk.Worker}, nil }
	connect := func(kubeconfig string) *kube.Client {
		client := kube.New(kube.Options{Node: self})
		t.Cleanup(client.Close)
		client.Use(kubeconfig)
		return client
	}
	server, ctx := kubetest.Start(t), t.Context()
	kubelet, err := server.Kubelet("w")
	must(err)
	applier, worker := connect(server.Kubeconfig), New(Options{Kube: connect(kubelet), Node: self})
	claim := Claim{Stamp: kube.Stamp{Config: "a"}}
	grant := func(reached func(Standing) bool, sets ...string) Standing {
		t.Helper()
		must(readers.Grant(ctx, applier, Manager, leaseRef(), readers.Needs{Sets: sets}))
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			s, err := worker.Standing(ctx, "new", claim)
			if err == nil && reached(s) {
				return s
			} else if time.Now().After(deadline) {
				t.Fatalf("it stands at %+v (%v)", s, err)
			}
		}
	}

	worker.roll.self, _ = self(ctx) // from the cluster that it had before
	if s, err := worker.Standing(ctx, "new", claim); err == nil {
		t.Fatalf("a node that is just joining does not wait: %+v", s)
	}
	s := grant(Standing.Uninstalled, "old")
	if !s.Status.Ready || s.Status.RecheckIn == 0 || !strings.Contains(strings.Join(s.Status.Warnings, ""), "not installed") {
		t.Errorf("the status is %+v", s.Status)
	}
	must(applier.StampSet(ctx, kube.Set{Name: "new", Manager: Manager, Stamp: claim.Stamp}))
	grant(func(s Standing) bool { return s.Part == Follows }, "old", "new")
}
