package daemon_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/sdk"
)

func leaseRef() sdk.Ref {
	return sdk.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: "kube-system", Name: "keelson-applier"}
}

func (s *site) applier() string { return s.get(leaseRef()).String("spec", "holderIdentity") }
func (s *site) colour() string  { return s.get(paintRef()).String("metadata", "annotations", "colour") }

func (s *site) versions(refs ...sdk.Ref) (versions string) {
	for _, ref := range refs {
		versions += s.get(ref).String("metadata", "resourceVersion") + " "
	}
	return versions
}

func (s *site) repairs(m member, colour string) {
	s.Helper()
	s.must(s.api.Delete(s.Context(), paintRef(), sdk.DeleteOptions{}))
	m.eventually("the object is back", func() bool { return s.colour() == colour })
}

func TestSingleNodeWritesOnlyItsReadinessOnItsSecondBoot(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	watched := []sdk.Ref{leaseRef(), paintRef(), addonRecord()}
	before := s.versions(watched...)
	a.boot()
	if a.expect("wait", 0); s.versions(watched...) != before ||
		s.get(nodeRef("a")).Get("metadata", "annotations", "keelson.dev/wishes") != nil {
		t.Errorf("the versions went from %s to %s", before, s.versions(watched...))
	}
	s.repairs(a, "red")

	a.reload("colour = 'blue'")
	a.eventually("a change needs nobody's agreement", func() bool { return s.colour() == "blue" })
	a.reload("colour = 'green'\nversion = '1.0.9'")
	a.eventuallySays("status", "version 1.1.0 is never replaced by the older 1.0.9", "a is ready")
	if s.colour() != "blue" {
		t.Error("an older version was applied")
	}
}

func addonRecord() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: "keelson-set-paint"}
}

func TestControlPlanesThatDifferDoNotFight(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	before := s.versions(paintRef(), addonRecord())
	b := s.add("b", sdk.ControlPlane, "colour = 'blue'")
	a.eventuallySays("status", "node b differs from the cluster: it has other settings", "a is ready")
	b.eventuallySays("status", "node b (this one) differs from the cluster", "node a has other settings", "b is ready")
	b.expect("overrule a", cli.ExitFailure, "node a is Ready")
	b.expect("overrule z", cli.ExitFailure, `"z" is none of the cluster's other nodes [a]`)

	a.halt()
	s.setReady("a", "Unknown")
	b.eventually("b takes the Lease", func() bool { return s.applier() == "b" })
	b.eventuallySays("status", `node a (absent; "keelson overrule a" goes ahead without it)`, "b is ready")
	if now := s.versions(paintRef(), addonRecord()); now != before {
		t.Fatalf("the versions went from %s to %s", before, now)
	}
	b.expect("overrule a", 0)
	b.eventually("b has its way", func() bool { return s.colour() == "blue" })

	s.setReady("a", "True")
	a.boot()
	a.eventuallySays("status", "node a (this one) differs from the cluster", "a is ready")
	a.eventually("a has its say again", func() bool {
		return s.get(nodeRef("a")).Get("metadata", "annotations", "keelson.dev/overruled") == nil
	})
	a.reload("colour = 'green'")
	b.reload("colour = 'green'")
	a.eventually("what both want is applied", func() bool { return s.colour() == "green" })
	a.eventually("the warnings are gone", func() bool {
		output, exit := a.keelson("status")
		return exit == 0 && !strings.Contains(output, "differs")
	})

	a.expect("remove paint --timeout 1s", cli.ExitNotReady)
	a.eventuallySays("why paint", `"keelson remove paint" on node b too`)
	b.expect("remove paint", 0)
	if a.eventuallySays("why paint", "it was removed"); s.get(paintRef()) != nil {
		t.Error("the add-on stayed")
	}
}

func TestApplierThatDiffersHandsTheLeaseOn(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	b := s.add("b", sdk.ControlPlane, "")
	b.expect("wait", 0)
	a.reload("colour = 'blue'\nversion = '1.2.0'")
	b.eventuallySays("status", "node a differs from the cluster: it has version 1.2.0, not 1.1.0")
	s.repairs(b, "red")
}

func TestApplierWithNoUseForAComponentHandsTheLeaseOn(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "bare = true")
	a.eventually("a has the Lease", func() bool { return s.applier() == "a" })
	b := s.add("b", sdk.ControlPlane, "")
	b.eventually("it is installed", func() bool { return s.colour() == "red" })
	b.reload("colour = 'blue'")
	b.eventually("a has no say", func() bool { return s.colour() == "blue" })
}

func TestWorkerAndWitnessOnlyCheck(t *testing.T) {
	s := newSite(t)
	witness := s.add("t", sdk.Witness, "")
	witness.eventuallySays("why paint", "waiting for a control-plane node to apply it")
	const promotion = "[node.labels]\n'node-role.kubernetes.io/gpu' = ''\n'node-role.kubernetes.io/control-plane' = ''\n"
	w := s.add("w", sdk.Worker, "colour = 'blue'\n"+promotion)
	a := s.add("a", sdk.ControlPlane, "")
	witness.expect("wait", 0)
	w.eventuallySays("status", "node w (this one) differs from the cluster", "w is ready")
	a.eventuallySays("status", "worker w may not give itself node-role.kubernetes.io/control-plane")
	labels := s.get(nodeRef("w")).Object("metadata", "labels")
	if fmt.Sprint(labels) != "map[keelson.dev/role:worker node-role.kubernetes.io/gpu:]" {
		t.Errorf("the worker's labels: %v", labels)
	}

	w.configure("node.role = 'worker'\nnode.taints = ['edge=1:NoSchedule']\n[plugins.site]\nname = 'w'")
	w.expect("reload", 0)
	w.expect("wait", 0)
	w.eventually("the taint is set and the label gone", func() bool {
		node := s.get(nodeRef("w"))
		return strings.Contains(fmt.Sprint(node.Get("spec", "taints")), "key:edge") &&
			len(node.Object("metadata", "labels")) == 1
	})
	kubelet := s.client(w.path("/kubeconfig"))
	for _, kind := range []string{"Secret", "ConfigMap"} {
		if _, err := kubelet.List(t.Context(), sdk.Query{APIVersion: "v1", Kind: kind}); err == nil ||
			!strings.Contains(err.Error(), "forbidden") {
			t.Errorf("a worker lists each %s: %v", kind, err)
		}
	}

	a.halt()
	s.must(s.api.Delete(t.Context(), paintRef(), sdk.DeleteOptions{}))
	w.eventuallySays("why paint", "waiting for ServiceAccount default/paint to be applied")
	witness.eventuallySays("why paint", "waiting for ServiceAccount default/paint to be applied")
	a.boot()
	if w.expect("wait", 0); s.applier() != "a" {
		t.Errorf("the Lease is %s's", s.applier())
	}
}
