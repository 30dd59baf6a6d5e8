package kubeadm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// fourMinors begins just below the real kubeadm's version, which can make the pods of all four.
func fourMinors(t *testing.T) (versions []addon.Version) {
	own, _, err := run(release{program: program(t, "kubeadm")}.command(t.Context(), "version", "--output=short"))
	must(t, err)
	var minor int
	_, err = fmt.Sscanf(own, "v1.%d.", &minor)
	must(t, err)
	for i := range 4 {
		versions = append(versions, addon.Version{Major: 1, Minor: minor - 1 + i, Patch: i})
	}
	return versions
}

// carry gives the image the programs to go from the first version to the last.
func (n *testNode) carry(versions []addon.Version) {
	for i, version := range versions {
		dir := controlplane.StepsDir + "/" + version.String()
		n.WriteFile(dir+"/kubelet", "")
		if i > 0 && i < len(versions)-1 {
			script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = version ] && echo %s && exit\nexec '%s' \"$@\"\n",
				version.Tag(), program(n.t, "kubeadm"))
			must(n.t, durable.WriteFile(n.Path(dir+"/kubeadm"), []byte(script), 0o755))
		}
	}
}

func nodeAt(name string, kubelet addon.Version, release string) sdk.Object {
	node := kubeobject.New("v1", "Node", "", name, sdk.Object{"status": sdk.Object{
		"nodeInfo":   sdk.Object{"kubeletVersion": kubelet.Tag()},
		"conditions": []sdk.Object{{"type": "Ready", "status": "True"}},
	}})
	node.Set(release, "metadata", "annotations", socket.ReleaseAnnotation)
	return node
}

// steppingNode has run the first version, and has just booted an image with all of them.
func steppingNode(t *testing.T, name string) (*testNode, []addon.Version) {
	versions := fourMinors(t)
	n := newTestSite(t).blank(name)
	n.bootImage(versions[0].Tag(), "")
	n.boot().settle(wellknown.KubernetesVersion)
	n.playKubelet()
	n.carry(versions)
	n.bootImage(versions[3].Tag(), "")
	n.makeFiles()
	return n, versions
}

func (n *testNode) kubeletMinor() string {
	return strings.TrimSpace(n.ReadFile(controlplane.ReachedKubeletFile))
}

func minorOf(v addon.Version) string { return fmt.Sprint(v.Major, ".", v.Minor) }

// playNode has the Node report whichever kubelet is being tried, until the test ends.
func (n *testNode) playNode(name, release string) {
	kube, tried, done := n.Kube, n.Path(controlplane.TriedKubeletFile), make(chan struct{})
	n.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; n.t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			minor, _ := os.ReadFile(tried)
			if version, err := addon.ParseVersion(strings.TrimSpace(string(minor)) + ".0"); err == nil {
				kube.Put(nodeAt(name, version, release))
			}
		}
	}()
}

func TestSeveralMinorsAreTakenOneAtATimeThroughPowerCuts(t *testing.T) {
	t.Parallel()
	n, v := steppingNode(t, "a")
	n.playNode("a", "2.0")
	versions := func() string {
		_, pods, _ := strings.Cut(n.podVersions(), " ")
		return pods + " " + n.kubeletMinor()
	}
	want := []string{strings.Repeat(minorOf(v[0])+" ", 3) + minorOf(v[0])}

	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	before := n.podVersions()
	n.wantBlocked(before, "the kubelet stays at "+v[0].String()+" until this slot is committed")
	if got := versions(); got != want[0] {
		t.Fatalf("on trial it runs %s", got)
	}
	wantText(t, fmt.Sprint(n.Component(wellknown.KubernetesVersion).Images), "kube-apiserver:"+v[1].Tag(),
		"kube-scheduler:"+v[2].Tag())

	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	went := []string{versions()}
	for ready := false; !ready; {
		eventually(t, func() error {
			n.Apply(wellknown.KubernetesVersion)
			n.playKubelet()
			status := n.Check(wellknown.KubernetesVersion)
			if ready = status.Ready; !ready && versions() == went[len(went)-1] {
				return errors.New(status.Message)
			}
			return nil
		})
		went = slices.Compact(append(went, versions()))
		must(t, os.RemoveAll(n.Path(sdk.RunDir)))
		n.Describe("")
		n.makeFiles()
	}
	for i := 1; i < len(v); i++ {
		from, to := minorOf(v[i-1]), minorOf(v[i])
		want = append(want, fmt.Sprint(to, " ", from, " ", from, " ", from), fmt.Sprint(to, " ", to, " ", to, " ", from))
	}
	want = append(want, strings.Repeat(minorOf(v[3])+" ", 3)+minorOf(v[3]))
	// A stage that replaces etcd shows as the kubelet's step alone.
	went = slices.DeleteFunc(went, func(stage string) bool {
		return !slices.Contains(want, stage) && len(slices.Compact(strings.Fields(stage))) == 1
	})
	if !slices.Equal(went, want) {
		t.Fatalf("the API server, the controllers and the kubelet went through\n%q, want\n%q", went, want)
	}
	snapshots := defaults().Snapshots.List(n.Host(), beforeUpgrade)
	if len(snapshots) != 3 {
		t.Fatalf("the snapshots are %q", snapshots)
	}
	for i, snapshot := range snapshots {
		unpacked := t.TempDir()
		must(t, n.unpack(snapshot, unpacked))
		about, err := os.ReadFile(unpacked + "/" + clusterSettingsName)
		must(t, err)
		wantText(t, string(about), v[i].Tag())
	}
}

func TestABootAfterTwoStepsIsNotTakenForASkip(t *testing.T) {
	t.Parallel()
	n, v := steppingNode(t, "a")
	n.playNode("a", "2.0")
	n.Kube.Put(mirrorPods("b", v[1].Tag(), "True")...)
	n.upgradeUntil(isReady)
	status := n.Check(wellknown.KubernetesVersion)
	if status.Outputs[sdk.OutputVersion] != v[2].String() ||
		status.Outputs[wellknown.OutputBehind] != "true" || n.kubeletMinor() != minorOf(v[1]) {
		t.Fatalf("beside a peer at %s, the kubelet is at %s and the status is %+v", v[1], n.kubeletMinor(), status)
	}
	n.Describe("")
	n.makeFiles()
}

func TestAStepWaitsForTheOtherNodes(t *testing.T) {
	t.Parallel()
	n, v := steppingNode(t, "b")
	pods, tooOld := n.podVersions(), addon.Version{Major: 1, Minor: v[1].Minor - 4}
	n.Kube.Put(nodeAt("b", v[0], "2.0"), nodeAt("x", tooOld, "1.0"))
	n.wantBlocked(pods, "node x has kubelet "+tooOld.String())

	n.Kube.Put(append(mirrorPods("a", v[0].Tag(), "False"), nodeAt("x", v[0], "1.0"), nodeAt("a", v[0], "1.0"))...)
	n.wantBlocked(pods, "node a runs "+v[0].String()+" and its control plane is not ready")

	n.Kube.Put(append(mirrorPods("a", v[0].Tag(), "True"), nodeAt("a", v[0], "2.0"))...)
	n.wantBlocked(pods, "in the order of their names")

	n.Kube.Put(nodeAt("a", v[0], "1.0"))
	n.Apply(wellknown.KubernetesVersion)
	wantText(t, n.Check(wellknown.KubernetesVersion).Message, "in the upgrade to "+v[1].String())
}

func TestAnImageWhoseStepsBeginTooLateTouchesNothing(t *testing.T) {
	t.Parallel()
	v, n := fourMinors(t), newTestSite(t).blank("a")
	n.bootImage(v[0].Tag(), "")
	n.boot().settle(wellknown.KubernetesVersion)
	n.carry(v[1:])
	n.bootImage(v[3].Tag(), "")
	wantRefusal(t, n.Device, "would skip a minor version")
}

func TestANewNodeStartsAtTheImagesOwnVersion(t *testing.T) {
	t.Parallel()
	v, n := fourMinors(t), newTestSite(t).blank("a")
	n.carry(v)
	n.bootImage(v[3].Tag(), "")
	n.boot().settle(wellknown.KubernetesVersion)
	if status := n.Check(wellknown.KubernetesVersion); status.Outputs[sdk.OutputVersion] != v[3].String() ||
		n.kubeletMinor() != minorOf(v[3]) {
		t.Fatalf("the kubelet is at %s, and the status is %+v", n.kubeletMinor(), status)
	}
}

func TestAWorkerKeepsTheKubeletThatItRan(t *testing.T) {
	t.Parallel()
	v, x := fourMinors(t), newTestSite(t).node("x")
	moveTo(t, x.Device, standIn)
	x.bootImage(v[1].Tag(), x.table)
	x.Apply(filesName)
	x.carry(v)
	x.bootImage(v[3].Tag(), x.table)
	if x.Apply(filesName); x.kubeletMinor() != minorOf(v[1]) {
		t.Fatalf("it ran %s, and now has %s", v[1], x.kubeletMinor())
	}
}

func TestATrialGetsTheBindingsThatItsCertificatesNeed(t *testing.T) {
	t.Parallel()
	n, _ := steppingNode(t, "a")
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	n.settle(wellknown.KubernetesVersion)
	for _, object := range bootstrapRights() {
		if ref := object.Ref(); ref.Kind == "ClusterRoleBinding" && n.Kube.Object(ref) == nil {
			t.Errorf("%s is missing", ref)
		}
	}
}
