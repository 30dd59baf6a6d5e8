package kubeadm

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// nameOlderEtcd does what the real kubeadm 1.36 does. 1.37 names its own etcd for every version.
const nameOlderEtcd = `PATH=/usr/bin:/bin
tag='/imageTag/d; s/^\( *\)dataDir: .*/&\n\1imageTag: 3.6.8-0/'
case $1 in
config) sed "$tag" | "$kubeadm" "$@"; exit ;;
init) sed -i "$tag" "${3#--config=}" ;;
esac
`

// bootImage boots the real kubeadm under another version number, for which it
// then makes the pods. The lab has the real older one.
func (n *testNode) bootImage(version, table string) {
	n.t.Helper()
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = version ] && echo %s && exit\nkubeadm='%s'\n",
		version, program(n.t, "kubeadm"))
	if version == "v1.36.4" {
		script += nameOlderEtcd
	}
	script += `exec "$kubeadm" "$@"`
	must(n.t, os.Remove(n.Path("/usr/bin/kubeadm")))
	must(n.t, durable.WriteFile(n.Path("/usr/bin/kubeadm"), []byte(script), 0o755))
	n.Describe(table)
}

// playKubelet has a container run for each static pod, unless it has the flag --broken.
func (n *testNode) playKubelet() {
	n.Apply(apiPodsName)
	n.Apply(controllersName)
	var running []sdk.Container
	for _, name := range []string{etcdPod, apiServer, controllerManager, scheduler} {
		if text := n.ReadFile(staticPodDir + "/" + name + ".yaml"); !strings.Contains(text, "--broken") {
			running = append(running, sdk.Container{ID: sdk.Fingerprint([]byte(text)), Name: name, Namespace: systemNamespace})
		}
	}
	n.Runtime.SetRunning(running...)
}

// podVersions gives the minor versions of the images of etcd, the API server and the controllers.
func (n *testNode) podVersions() string {
	var versions []string
	for _, name := range []string{etcdPod, apiServer, controllerManager, scheduler} {
		_, tag, _ := strings.Cut(
			manifest.Images(manifest.MustParse(name, []byte(n.ReadFile(staticPodDir+"/"+name+".yaml"))))[0], ":")
		versions = append(versions, strings.Join(strings.Split(strings.TrimPrefix(tag, "v"), ".")[:2], "."))
	}
	return strings.Join(versions, " ")
}

const (
	oldPods = "3.6 1.36 1.36 1.36"
	newPods = "3.7 1.37 1.37 1.37"
)

func oldCluster(t *testing.T) *testNode {
	t.Helper()
	n := newTestSite(t).blank("a")
	n.bootImage("v1.36.4", "")
	n.boot().settle(wellknown.KubernetesVersion)
	n.playKubelet()
	return n
}

// upgradeUntil returns each set of pods that ran on the way.
func (n *testNode) upgradeUntil(reached func(sdk.Status, error) bool) (stages []string) {
	n.t.Helper()
	eventually(n.t, func() error {
		err := n.TryApply(wellknown.KubernetesVersion)
		n.playKubelet()
		stages = append(stages, n.podVersions())
		if status := n.Check(wellknown.KubernetesVersion); !reached(status, err) {
			return errors.Join(errors.New(status.Message), err)
		}
		return nil
	})
	return slices.Compact(stages)
}

func isReady(status sdk.Status, _ error) bool { return status.Ready }

func (n *testNode) wantBlocked(pods, warning string) {
	n.t.Helper()
	n.makeFiles()
	if stages := n.upgradeUntil(isReady); !slices.Equal(stages, []string{pods}) {
		n.t.Fatalf("want %s to stay, got %q", pods, stages)
	}
	wantText(n.t, fmt.Sprint(n.Check(wellknown.KubernetesVersion).Warnings), warning)
}

// wantSnapshotOf wants one snapshot from before the upgrade, which this version can restore.
func (n *testNode) wantSnapshotOf(version string) {
	n.t.Helper()
	snapshots := defaults().Snapshots.List(n.Host(), beforeUpgrade)
	if len(snapshots) != 1 {
		n.t.Fatalf("the snapshots are %q", snapshots)
	}
	unpacked := n.t.TempDir()
	must(n.t, n.unpack(snapshots[0], unpacked))
	about, err := os.ReadFile(unpacked + "/" + clusterSettingsName)
	must(n.t, err)
	wantText(n.t, string(about), version)
}

func TestAnUnchangedEtcdIsNotNewerBeforeTheUpgrade(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a")
	n.bootImage("v1.37.1", "")
	n.boot().settle(wellknown.KubernetesVersion)
	n.playKubelet()
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	n.bootImage("v1.37.3", "")
	n.wantBlocked(newPods, "stays at 1.37.1 until this slot is committed")
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	n.upgradeUntil(isReady)
	n.wantSnapshotOf("v1.37.1")
	if status := n.Check(wellknown.KubernetesVersion); status.Outputs[sdk.OutputVersion] != "1.37.3" ||
		len(status.Warnings) > 0 {
		t.Errorf("it ends as %+v", status)
	}
}

func TestKubernetesFollowsTheImageAfterTheCommitAndNeverBack(t *testing.T) {
	t.Parallel()
	n := oldCluster(t)
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	n.bootImage("v1.37.3", "")
	n.wantBlocked(oldPods, "stays at 1.36.4 until this slot is committed")
	wantText(t, n.Check(apiPodsName).Outputs[sdk.OutputSpareImages], "kube-scheduler:v1.36.4")
	n.Facts.SetOutput(sdk.Runtime, sdk.OutputCgroupDriver, "systemd")
	wantText(t, fmt.Sprint(n.Render("cluster-bootstrap")), "kubernetesVersion: v1.36.4")

	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	n.Apply(wellknown.KubernetesVersion)
	if refusal := n.Guard(wellknown.KubernetesVersion, sdk.Disruption{Action: sdk.Reboot}); refusal == nil {
		t.Error("a reboot is allowed in the middle of the upgrade")
	}
	if stages := n.upgradeUntil(isReady); !slices.Equal(stages,
		[]string{"3.7 1.36 1.36 1.36", "3.7 1.37 1.36 1.36", newPods}) {
		t.Fatalf("it went through %q", stages)
	}
	n.wantSnapshotOf("v1.36.4")

	n.bootImage("v1.36.4", "")
	n.wantBlocked(newPods, "stays at 1.37.3")
	moveTo(t, n.Device, "198.51.100.7")
	n.Apply(filesName)
	n.playKubelet()
	if pod := n.ReadFile(staticPodDir + "/etcd.yaml"); n.podVersions() != newPods ||
		strings.Contains(pod, standIn) || !strings.Contains(pod, "198.51.100.7:2380") {
		t.Fatalf("the kept pod has not followed the node's address:\n%s", pod)
	}
}

func TestAFailedUpgradeIsUndoneAndNotRepeatedUnasked(t *testing.T) {
	t.Parallel()
	n := oldCluster(t)
	n.wantRefused("no upgrade of Kubernetes has failed", retryCommand)
	n.WriteFile("/var/log/pods/kube-system_kube-scheduler-a_1/kube-scheduler/0.log",
		"2026-01-01T00:00:00Z stderr F Error: unknown flag: --broken\n")
	const broken = "upgrade_timeout = '3s'\nextra_args.scheduler = {broken = 'yes'}"
	n.bootImage("v1.37.3", broken)
	n.makeFiles()
	n.upgradeUntil(func(_ sdk.Status, err error) bool { return errors.Is(err, sdk.ErrPermanent) })
	n.bootImage("v1.37.3", broken)
	wantText(t, n.TryApply(wellknown.KubernetesVersion).Error(), "to 1.37.3 failed, and 1.36.4 runs again",
		"the new kube-scheduler to run", "unknown flag: --broken")
	const undone = "3.7 1.36 1.36 1.36"
	if n.playKubelet(); n.podVersions() != undone {
		t.Fatalf("the pods are %s", n.podVersions())
	}

	n.bootImage("v1.36.4", "")
	n.wantBlocked(undone, "etcd stays as Kubernetes 1.37.3 has it")

	n.bootImage("v1.37.3", broken)
	n.makeFiles()
	n.Run(retryCommand)
	n.Apply(wellknown.KubernetesVersion)
	wantText(t, n.Check(wellknown.KubernetesVersion).Message, "the new kube-apiserver to run")
	n.bootImage("v1.37.3", "")
	n.makeFiles()
	if n.upgradeUntil(isReady); n.podVersions() != newPods {
		t.Fatalf("the pods are %s", n.podVersions())
	}
	n.wantSnapshotOf("v1.36.4")
}

func TestAnImageThatSkipsAMinorTouchesNothing(t *testing.T) {
	t.Parallel()
	n := oldCluster(t)
	n.bootImage("v1.38.0", "")
	wantRefusal(t, n.Device, "would skip a minor version: use an image with 1.37 first")
}

func TestNoUpgradeBeginsWithoutItsSnapshot(t *testing.T) {
	t.Parallel()
	n := oldCluster(t)
	n.WriteFile("/file", "")
	n.bootImage("v1.37.3", "snapshots.dir = '/file/snapshots'")
	n.makeFiles()
	wantText(t, n.TryApply(wellknown.KubernetesVersion).Error(), "has not begun")
	if n.playKubelet(); n.podVersions() != oldPods {
		t.Fatalf("the pods are %s", n.podVersions())
	}
}

func TestAControlPlaneWaitsForItsPeers(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a")
	a.bootImage("v1.36.4", a.table)
	a.boot().settle(wellknown.KubernetesVersion)
	s.serveAPI(a)
	b := s.node("b").boot()
	w := s.node("w").boot()
	a.Kube.Put(mirrorPods("b", "v1.35.9", "True")...)
	a.bootImage("v1.37.3", a.table)
	a.wantBlocked(oldPods, "while node b runs 1.35.9")
	w.stopEtcd()
	eventually(t, func() error {
		if status := a.Check(wellknown.KubernetesVersion); !strings.Contains(status.Message, "etcd member w to come back") {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	b.stopEtcd()
}

func TestAKeptPodTakesOnlyItsOwnAddress(t *testing.T) {
	t.Parallel()
	for _, c := range [][4]string{
		{
			"10.0.0.1", "10.0.0.2", "a=https://10.0.0.1:2380,b=https://10.0.0.11:2380",
			"a=https://10.0.0.2:2380,b=https://10.0.0.11:2380",
		},
		{
			"fd00::1", "fd00::2", "https://[fd00::1]:2380 [fd00::11] host: fd00::1",
			"https://[fd00::2]:2380 [fd00::11] host: fd00::2",
		},
	} {
		if got := (keptPod{Address: netip.MustParseAddr(c[0]), Text: c[2]}).textAt(netip.MustParseAddr(c[1])); got != c[3] {
			t.Errorf("got %s, want %s", got, c[3])
		}
	}
}

func TestAWorkerOutOfStepRunsButIsFlagged(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	x := s.node("x")
	for api, skewed := range map[string]string{"v1.37.0": "", "v1.40.1": "", "v1.41.0": "true", "v1.36.4": "true"} {
		x.Kube.Handle("/version", func(sdk.Request) ([]byte, error) {
			return fmt.Appendf(nil, `{"gitVersion": %q}`, api), nil
		})
		if status := x.Check(wellknown.KubernetesVersion); !status.Ready ||
			status.Outputs[wellknown.OutputSkewed] != skewed || (len(status.Warnings) == 0) != (skewed == "") {
			t.Errorf("under %s: %+v", api, status)
		}
	}
}

// mirrorPods are those of a peer's control plane.
func mirrorPods(node, tag, ready string) (pods []sdk.Object) {
	for _, name := range []string{apiServer, controllerManager, scheduler} {
		pod := kubeobject.New("v1", "Pod", systemNamespace, name+"-"+node, sdk.Object{
			"spec": sdk.Object{
				"nodeName": node, "containers": []sdk.Object{{"name": name, "image": "registry.k8s.io/" + name + ":" + tag}},
			},
			"status": sdk.Object{"conditions": []sdk.Object{{"type": "Ready", "status": ready}}},
		})
		pod.Set("control-plane", "metadata", "labels", "tier")
		pods = append(pods, pod)
	}
	return pods
}

func TestReplacedPodsDoNotWaitForTheirWatchers(t *testing.T) {
	t.Parallel()
	device := newDevice(t)
	device.Describe("extra_args.api_server = {shutdown-watch-termination-grace-period = '9s'}")
	device.Converge(filesName)
	device.Apply(apiPodsName)
	pod := func(name string) sdk.Object {
		return manifest.MustParse(name, []byte(device.ReadFile(staticPodDir+"/"+name+".yaml")))[0]
	}
	flags := slices.DeleteFunc(manifest.Containers(pod(apiServer))[0].Strings("command"), func(arg string) bool {
		return !strings.HasPrefix(arg, "--shutdown-watch")
	})
	if len(flags) != 2 || !strings.HasSuffix(flags[1], "=9s") {
		t.Errorf("want the default and then the board's own, got %q", flags)
	}
	if grace := pod(etcdPod).Int("spec", "terminationGracePeriodSeconds"); grace != 5 {
		t.Errorf("etcd gets %d s", grace)
	}
}
