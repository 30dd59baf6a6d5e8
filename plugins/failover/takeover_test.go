package failover

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/failover/fence"
	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/sdk"
)

func (s *site) decide(node string, allows protocol.Stage) {
	verdict := protocol.Verdict{Node: keyOf(node), Promise: promiseOf(node), Allows: allows}
	s.WriteFile(fence.ReportFile, s.encode(fence.Report{Verdicts: []protocol.Verdict{verdict}}))
}

// wantTaints takes the steps that there are.
func (s *site) wantTaints(node string, want ...string) {
	s.t.Helper()
	for range 3 {
		s.Apply(takeoverName)
	}
	var got []string
	for _, taint := range s.node(node).Objects("spec", "taints") {
		got = append(got, taint.String("key"))
	}
	if status := s.Check(takeoverName); !slices.Equal(got, want) || !status.Ready {
		s.t.Fatalf("the taints are %q, want %q; the status is %+v", got, want, status)
	}
}

func (s *site) taint(node, key, value string) {
	s.Kube.Edit(sdk.NodeRef(node), func(o sdk.Object) {
		o.Set([]any{map[string]any{"key": key, "value": value, "effect": "NoExecute"}}, "spec", "taints")
	})
}

func (s *site) reboot(node string) {
	s.Kube.Edit(sdk.NodeRef(node), func(o sdk.Object) { o.Set("next", "status", "nodeInfo", "bootID") })
}

func (s *site) putPod(name, node string, terminating bool) sdk.Ref {
	pod := sdk.Object{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"namespace": "shop", "name": name}}
	pod.Set(node, "spec", "nodeName")
	pod.Set([]any{map[string]any{"type": "Ready", "status": "True"}}, "status", "conditions")
	if terminating {
		pod.Set("1970-01-01T00:00:00Z", "metadata", "deletionTimestamp")
		pod.Set([]any{"kubelet"}, "metadata", "finalizers") // or the API in memory would drop it
		pod.Set(30, "metadata", "deletionGracePeriodSeconds")
	}
	s.Kube.Put(pod)
	s.Kube.Handle("/api/v1/namespaces/shop/pods/"+name, func(request sdk.Request) ([]byte, error) {
		if !strings.Contains(string(request.Body), `"gracePeriodSeconds":0,"preconditions":{"uid"`) {
			return nil, errors.New("unexpected options " + string(request.Body))
		}
		s.Kube.Drop(pod.Ref())
		return nil, nil
	})
	return pod.Ref()
}

func TestANodeIsTakenOverInStagesAndComesBack(t *testing.T) {
	s := newSite(t, "", "b", "c")
	s.taint("b", "own", "")
	evicted, tolerant, elsewhere := s.putPod("db", "b", true), s.putPod("agent", "b", false), s.putPod("web", "c", true)
	s.wantTaints("b", "own")

	s.decide("b", protocol.Marked)
	if s.wantTaints("b", "own", markTaint); s.Kube.Object(evicted) == nil || !s.node("b").ready() {
		t.Fatal("a node that is only marked has lost its pods")
	}
	s.decide("b", protocol.OutOfService)
	s.wantTaints("b", "own", markTaint, outOfServiceTaint)
	if s.Kube.Object(evicted) != nil || s.Kube.Object(elsewhere) == nil || s.node("b").ready() ||
		s.Kube.Object(tolerant).Condition("Ready").String("status") != "False" {
		t.Fatalf("the cluster has %v", s.Kube.Objects())
	}
	s.reboot("b")
	s.wantTaints("b", "own")
}

func TestAVerdictIsNotActedOn(t *testing.T) {
	for why, change := range map[string]func(*site){
		"after a new boot": func(s *site) { s.reboot("b") },
		"on trial":         func(s *site) { s.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true") },
		"without a promise": func(s *site) {
			s.Kube.Edit(sdk.NodeRef("b"), func(o sdk.Object) { o.Merge(entryPatch(`{"key":"b/key"}`)) })
		},
		"with a damaged entry": func(s *site) {
			s.Kube.Edit(sdk.NodeRef("b"), func(o sdk.Object) { o.Merge(entryPatch(`{"key":`)) })
		},
	} {
		t.Run(why, func(t *testing.T) {
			s := newSite(t, "", "b", "c")
			s.decide("b", protocol.OutOfService)
			change(s)
			s.wantTaints("b")
		})
	}
}

func TestATaintIsNotWrittenToANodeThatHasChanged(t *testing.T) {
	s := newSite(t, "", "b", "c")
	mark := moveTo(s.Host(), s.node("b"), protocol.Marked)
	s.reboot("b")
	if err := mark.Fix(t.Context()); !errors.Is(err, sdk.ErrConflict) {
		t.Errorf("got %v", err)
	}
}

func TestAnOperatorsTaintIsLeftAlone(t *testing.T) {
	s := newSite(t, "", "b", "c")
	s.taint("b", outOfServiceTaint, "nodeshutdown")
	s.decide("b", protocol.OutOfService)
	s.wantTaints("b", outOfServiceTaint)
	s.reboot("b")
	s.wantTaints("b", outOfServiceTaint)
}
