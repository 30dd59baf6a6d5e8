package daemon_test

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/sdk"
)

// pod puts a running pod on a node. With no grace period it needs no kubelet to go.
func (s *site) pod(name, node, controller string) sdk.Ref {
	s.Helper()
	ref := sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "default", Name: name}
	pod := objectAt(ref, sdk.Object{"spec": sdk.Object{
		"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": []sdk.Object{{"name": "c", "image": "i"}},
	}})
	pod.Set(name, "metadata", "labels", "app")
	if controller != "" {
		pod.Set([]sdk.Object{{"apiVersion": "apps/v1", "kind": controller, "name": name, "uid": name, "controller": true}},
			"metadata", "ownerReferences")
	}
	s.must(s.api.Apply(s.Context(), pod))
	s.patch(ref, "status", sdk.Object{"status": sdk.Object{
		"phase": "Running", "conditions": []sdk.Object{{"type": "Ready", "status": "True"}},
	}})
	return ref
}

func (s *site) protect(pod string) {
	s.Helper()
	ref := sdk.Ref{APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Namespace: "default", Name: "keep-" + pod}
	s.must(s.api.Apply(s.Context(), objectAt(ref, sdk.Object{"spec": sdk.Object{
		"minAvailable": 1, "selector": sdk.Object{"matchLabels": sdk.Object{"app": pod}},
	}})))
	s.patch(ref, "status", sdk.Object{"status": sdk.Object{
		"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1,
	}})
}

func (s *site) cordoned(node string) bool { return s.get(nodeRef(node)).Bool("spec", "unschedulable") }
func (s *site) locked() bool              { return len(s.get(disruption.EmptyLock().Ref()).Object("data")) > 0 }

func (s *site) wantInService(node string) {
	s.Helper()
	if s.cordoned(node) || s.locked() {
		s.Fatalf("cordoned: %t, locked: %t", s.cordoned(node), s.locked())
	}
}

func TestDrainAsksEveryoneAndUndoesItself(t *testing.T) {
	s := newSite(t)
	a, w := s.add("a", sdk.ControlPlane, ""), s.add("w", sdk.Worker, "")
	w.expect("wait", 0)
	web, agent, bare := s.pod("web", "w", "ReplicaSet"), s.pod("agent", "w", "DaemonSet"), s.pod("bare", "w", "")

	w.write("/wet", "")
	w.expect("drain --dry-run", cli.ExitFailure, "paint refuses the drain: the paint is wet (drain of one in 2)")
	w.expect("drain", cli.ExitFailure, "the paint is wet", "--force overrules")
	w.must(os.Remove(w.path("/wet")))
	w.expect("drain", cli.ExitFailure, "no controller would make Pod default/bare again")
	if s.wantInService("w"); s.get(web) == nil {
		t.Fatal("a refused drain evicted a pod")
	}

	s.protect("web")
	w.expect("drain --allow-stop --timeout 1ms", cli.ExitFailure, "gave up", "Pod default/web",
		"keep-web needs 1 healthy pods")
	s.wantInService("w")
	w.expect("drain --force --reason fan", 0, "drained")
	if s.get(web) != nil || s.get(bare) != nil || s.get(agent) == nil || !s.cordoned("w") {
		t.Fatal("the wrong pods went, or the node takes new ones")
	}

	a.expect("reboot --reason kernel", cli.ExitFailure, "node w is down on purpose (drain: fan)")
	w.expect("reboot --reason fan", 0, "rebooting")
	w.boot()
	w.eventuallySays("status", "w is ready", "this node is out of service (drain: fan)")
	w.expect("think-again", 0)
	w.eventuallySays("status", "this node is out of service (drain: fan)")
	w.expect("uncordon", 0)
	s.wantInService("w")
	w.expect("think-again", 0)
	w.eventually("the abandoned drain is undone", func() bool { return !s.cordoned("w") && !s.locked() })

	a.write("/wet", "")
	a.expect("upgrade-site", cli.ExitFailure, "paint refuses the upgrade")
	a.expect("upgrade-site anyway", 0)
	a.must(os.Remove(a.path("/stopped")))
	w.expect("drain", cli.ExitFailure, "node a is down on purpose (upgrade: 2.0)")
}

func TestLockOutlastsTheRebootUntilTheNodeIsReady(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	a.expect("judge", 0, "Ready:true")
	a.expect("reboot", cli.ExitUsage, "reason")
	a.expect("reboot --reason alone", 0, "cordoning node a", "stopping paint", "rebooting")
	a.must(os.Remove(a.path("/stopped")))
	a.expect("uncordon", 0)
	s.wantInService("a")
	stuck := s.pod("stuck", "a", "ReplicaSet")
	s.protect("stuck")
	a.expect("drain", 0, "not waiting for Pod default/stuck", "drained")
	a.expect("uncordon", 0)
	s.must(s.api.Delete(t.Context(), stuck, sdk.DeleteOptions{}))

	b := s.add("b", sdk.ControlPlane, "")
	b.expect("wait", 0)
	s.setReady("a", "Unknown")
	b.expect("reboot --reason kernel", cli.ExitFailure, "node a is not Ready")
	s.setReady("a", "True")
	bare := s.pod("bare", "b", "")
	b.expect("reboot --reason kernel", 0, "cordoning node b", "rebooting")
	b.set("hold = true")
	b.boot()
	b.eventuallySays("status", "no other node may go down", "last boot: rebooted: kernel")
	b.eventuallySays("judge", "Ready:false Reason:door is waiting for the door")
	if !s.cordoned("b") {
		t.Fatal("the cordon went before the kubelet was back")
	}
	s.patch(nodeRef("b"), "status", sdk.Object{"status": sdk.Object{"nodeInfo": sdk.Object{"bootID": "boot 2"}}})
	b.eventually("the cordon is lifted", func() bool { return !s.cordoned("b") })
	a.expect("drain", cli.ExitFailure, "node b is down on purpose (reboot: kernel)")
	b.reload("")
	if b.eventually("the lock is released", func() bool { return !s.locked() }); s.get(bare) == nil {
		t.Error("a reboot lost a pod that has no controller")
	}
}

func TestPluginThatCannotAnswerRefuses(t *testing.T) {
	d := newDevice(t, installed{"exits": misbehave.ExitsAtStart}, "[plugins.exits]")
	d.boot()
	d.eventuallySays("why", "plugin exits")
	d.expect("reboot --reason x", cli.ExitFailure, "plugin exits cannot be asked about the reboot")
	if strings.Contains(d.log.String(), "rebooting") {
		t.Error("it rebooted")
	}
	d.expect("reboot --reason x --force", 0, "overruled: plugin exits", "rebooting")
}

func TestAStopIsRepairedOnlyIfTheRebootFails(t *testing.T) {
	d := newDevice(t, nil, "[plugins.files.keep]\nmotor = {content = 'on', stops = true}")
	d.installFixture()
	d.boot()
	d.expect("wait", 0)
	d.write("/no-reboot", "")
	d.expect("reboot --reason x", cli.ExitFailure, "stopping motor", "the init system refuses")
	d.eventually("the motor runs again", func() bool { return d.kept("motor") == "on" })

	d.must(os.Remove(d.path("/no-reboot")))
	d.expect("reboot --reason x", 0, "stopping motor", "rebooting")
	if d.eventuallySays("status", "stopped for the reboot"); d.kept("motor") != "" {
		t.Error("the Stop was undone")
	}
}
