package channel

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// site is the control planes a and b, and the worker w. The test plays the API between them, and the control agent.
type site struct {
	*desk
	a, b, w *device
	// objects are as the node that last acted has left them.
	objects []sdk.Object
}

func newSite(t *testing.T, config string) *site {
	s := &site{desk: newDesk(t)}
	member := func(node string, role sdk.Role) *device {
		n := s.device("")
		n.Board.Node.Role = role
		n.Describe(s.config() + config)
		n.Facts.SetNode(sdk.NodeFacts{Name: node, Role: role})
		n.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, "/kubeconfig")
		s.objects = append(s.objects, sdk.Object{
			"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": node, "labels": sdk.Object{
				sdk.RoleLabel: string(role), agentLabel: "true", "kubernetes.io/hostname": node,
			}},
			"status": sdk.Object{"conditions": []sdk.Object{{"type": "Ready", "status": "True"}}},
		})
		return n
	}
	s.a, s.b, s.w = member("a", sdk.ControlPlane), member("b", sdk.ControlPlane), member("w", sdk.Worker)
	s.sync(s.a, s.b, s.w)
	return s
}

// on does something on one node, with the cluster's objects.
func (s *site) on(n *device, do func()) {
	for _, object := range n.Kube.Objects() {
		n.Kube.Drop(object.Ref())
	}
	n.Kube.Put(s.objects...)
	do()
	s.objects = n.Kube.Objects()
}

func (s *site) sync(nodes ...*device) {
	for _, n := range nodes {
		s.on(n, func() { n.sync() })
	}
}

func (s *site) want(n *device, kind outcome, reason string) {
	s.t.Helper()
	s.on(n, func() { n.want(kind, reason) })
}

func (s *site) edit(ref sdk.Ref, value any, path ...string) {
	s.on(s.a, func() { s.a.Kube.Edit(ref, func(o sdk.Object) { o.Set(value, path...) }) })
}

// progress takes the rollout's phase, and then NODE=PHASE for each node.
func (s *site) progress(phase string, nodes ...string) {
	var entries []sdk.Object
	for _, node := range nodes {
		node, phase, _ := strings.Cut(node, "=")
		entries = append(entries, sdk.Object{"name": node, "phase": phase, "reason": "no sensor"})
	}
	s.edit(rolloutRef(), sdk.Object{"phase": phase, "nodes": entries}, "status")
}

func (s *site) commit(n *device, node, version, by string) {
	n.commit(version, by)
	s.edit(sdk.NodeRef(node), version, "metadata", "annotations", socket.ReleaseAnnotation)
	s.sync(n)
}

// rollout is nil if there is none.
func (s *site) rollout() (found sdk.Object) {
	for _, object := range s.objects {
		if object.Ref() == rolloutRef() {
			found = object
		}
	}
	return found
}

// wantRollout takes its version and the nodes that it selects, or "none".
func (s *site) wantRollout(want string) {
	s.t.Helper()
	got := "none"
	if r := s.rollout(); r != nil {
		selected := r.Objects("spec", "nodeSelector", "matchExpressions")[0].Strings("values")
		got = fmt.Sprint(r.String("spec", "version"), " ", selected)
	}
	if got != want {
		s.t.Fatalf("the rollout is %s, want %s", got, want)
	}
}

const byRollout = rolloutKind + " " + rolloutName

func rollingOut(t *testing.T, config string) *site {
	s := newSite(t, config)
	s.add("", "2.0")
	s.sync(s.a, s.b, s.w)
	s.wantRollout("2.0 [a b w]")
	return s
}

func TestAClusterGetsOneOSUpgradeWithNoSecretInIt(t *testing.T) {
	s := rollingOut(t, "window = {start = '2:00', end = '4:00', days = ['Sat']}")
	s.a.wantText(s.rollout().Object("spec", "window"), "start:02:00", "days:[Sat]")
	if text := fmt.Sprint(s.objects); strings.Contains(text, password) || strings.Contains(text, s.server.URL) {
		t.Errorf("the API has %s", text)
	}
	s.progress("Progressing", "a=Succeeded", "b=Succeeded", "w=Downloading")
	s.want(s.w, installing, "release 2.0")
	url := s.rollout().Objects("spec", "catalog", "images")[0].String("url") // here, each node has a port of its own
	s.w.wantServed(strings.Replace(url, fmt.Sprint(":", s.a.port), fmt.Sprint(":", s.w.port), 1), "release 2.0")
	for _, n := range []*device{s.a, s.b, s.w} {
		n.wantUpgrade("", upgrade.Idle, 0)
	}
}

func TestAnOlderViewDoesNotUndoAHalt(t *testing.T) {
	s := rollingOut(t, "")
	s.halt("2.0", true)
	s.want(s.b, halted, "release 2.0")
	s.wantRollout("none")
	s.edit(sdk.NodeRef("b"), []sdk.Object{}, "status", "conditions")
	s.on(s.a, func() { s.a.settle() })
	s.wantRollout("none")
	s.halt("2.0", false)
	s.sync(s.a)
	s.wantRollout("2.0 [a b w]")
}

func TestTheSiteKeepsItsNameWhicheverNodeDecides(t *testing.T) {
	s := newSite(t, "")
	s.publish()
	s.sync(s.b)
	s.b.wantText(s.b.Run(name), "site: a,", "decided by: node b")
	s.a.Describe(s.config() + "labels.ring = 'first'")
	s.add("", "2.0")
	s.on(s.a, func() { s.a.wantText(s.a.sync().Warnings, "node b decides for the site, and has another") })
	s.wantRollout("none")
}

func TestARolloutPausesWhileNoControlPlaneCanReadTheChannel(t *testing.T) {
	s := rollingOut(t, "")
	s.down.Store(true)
	s.sync(s.a, s.b)
	s.a.wantText(s.rollout().Object("spec"), "paused:true")
	s.down.Store(false)
	s.sync(s.b)
	s.a.wantText(s.rollout().Object("spec"), "paused:false")

	s.edit(rolloutRef(), true, "spec", "paused")
	for _, down := range []bool{true, false} {
		s.down.Store(down)
		s.sync(s.a, s.b)
	}
	s.want(s.a, left, "someone has paused")
}

func TestOneNodesFallbackEndsTheRolloutForTheSite(t *testing.T) {
	s := rollingOut(t, "")
	s.commit(s.a, "a", "2.0", byRollout)
	s.b.status.Version = "2.0"
	s.b.fallBack()
	s.progress("Failed", "a=Succeeded", "b=FellBack", "w=Pending")
	s.sync(s.b)
	s.want(s.a, failed, "release 2.0 fell back on node b")
	s.wantRollout("none")
	s.on(s.b, func() { s.b.wantText(s.b.TryRun("", name, "retry").Err, `node "a" decides`) })
	s.on(s.a, func() { s.a.Run(name, "retry") })
	s.sync(s.a)
	s.wantRollout("2.0 [b w]")
	s.a.wantText(s.rollout().Object("spec"), "retry:1")
}

func TestARefusalEndsTheRolloutUntilTheNextPublication(t *testing.T) {
	s := rollingOut(t, "")
	first := fmt.Sprint(s.rollout().Object("spec", "catalog"))
	s.progress("Failed", "a=Refused")
	s.want(s.a, failed, "was refused: node a")
	s.wantRollout("none")
	s.publish()
	if s.sync(s.a); fmt.Sprint(s.rollout().Object("spec", "catalog")) == first {
		t.Error("the node would not look at the same URL again")
	}
	s.wantRollout("2.0 [a b w]")
}

func TestTheNextReleaseWaitsForANodeThatSettlesButNotForOneThatIsStuck(t *testing.T) {
	s := rollingOut(t, "")
	s.commit(s.a, "a", "2.0", byRollout)
	s.progress("Progressing", "a=Settling", "b=Pending", "w=Pending")
	s.add("", "2.1")
	s.sync(s.a)
	s.wantRollout("2.0 [a b w]")
	s.progress("Held", "a=Stuck", "b=Pending", "w=Pending")
	s.want(s.w, failed, "Stuck on node a")
	s.sync(s.a)
	s.wantRollout("2.1 [a b w]")
}

func TestAPersonIsNotFoughtInACluster(t *testing.T) {
	s := rollingOut(t, "")
	s.on(s.a, func() { s.a.Kube.Drop(rolloutRef()) })
	s.want(s.a, left, "someone has cancelled")
	s.wantRollout("none")
	s.on(s.a, func() { s.a.Run(name, "retry") })
	s.sync(s.a)

	s.commit(s.b, "b", "3.0", "")
	s.progress("Progressing", "a=Starting", "b=Pending", "w=Pending")
	s.sync(s.a)
	s.wantRollout("2.0 [a w]")
	s.commit(s.a, "a", "2.0", byRollout)
	s.commit(s.w, "w", "2.0", byRollout)
	s.progress("Succeeded", "a=Succeeded", "w=Succeeded")
	s.want(s.a, current, "")
	s.commit(s.w, "w", "1.0", "")
	s.want(s.a, left, "taken node w back from release 2.0")
	s.wantRollout("2.0 [a w]")
}

func TestANodeThatIsDownIsWaitedFor(t *testing.T) {
	s := rollingOut(t, "")
	s.progress("Progressing", "a=Succeeded", "b=Pending", "w=Pending")
	s.want(s.a, installing, "release 2.0")
	s.edit(sdk.NodeRef("b"), []sdk.Object{}, "status", "conditions")
	s.want(s.a, waiting, "release 2.0 is held")
}

func TestANodeThatCannotFollowIsNamed(t *testing.T) {
	s := newSite(t, "")
	s.edit(sdk.NodeRef("b"), "false", "metadata", "labels", agentLabel)
	s.add("", "2.0")
	s.want(s.a, waiting, "node b needs both")
	s.edit(sdk.NodeRef("b"), "true", "metadata", "labels", agentLabel)
	s.edit(sdk.NodeRef("w"), "false", "metadata", "labels", agentLabel)
	s.on(s.a, func() { s.a.wantText(s.a.sync().Warnings, "node w needs both") })
	s.wantRollout("2.0 [a b]")
}
