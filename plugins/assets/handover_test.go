package assets

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
)

func programs() []string {
	return []string{assetdir.APIServer, assetdir.ControllerManager, assetdir.Scheduler}
}

// runs has containerd run the pods whose names a format makes of the programs'.
func (d device) runs(formats ...string) {
	var running []sdk.Container
	for _, format := range formats {
		for _, name := range programs() {
			running = append(running, sdk.Container{
				Namespace: "kube-system", Name: name, Pod: strings.Replace(format, "*", name, 1),
			})
		}
	}
	d.Runtime.SetRunning(running...)
}

const temporaryPods, hostedPods = "bootstrap-*-node-1", "*-x7k2p"

// bootstrapping has the temporary control plane up, and waiting.
func (d device) bootstrapping() device {
	d.t.Helper()
	d.boot().Apply(controlPlaneName)
	d.runs(temporaryPods)
	if status := d.Check(controlPlaneName); status.Ready || status.Drifted || d.list(secretsDir) == "" {
		d.t.Fatalf("it is not waiting to hand over: %+v", status)
	}
	return d
}

// settle is the host's part: it applies until a Check asks for no more.
func (d device) settle() sdk.Status {
	d.t.Helper()
	for range 5 {
		if status := d.Check(controlPlaneName); !status.Drifted {
			return status
		}
		d.Apply(controlPlaneName)
	}
	d.t.Fatal("it keeps drifting")
	return sdk.Status{}
}

func (d device) wantNothingLeft(others ...string) {
	d.t.Helper()
	_, err := os.Stat(d.Path(secretsDir))
	if err == nil || d.list(staticPodDir) != strings.Join(append(others, "etcd.yaml"), " ") {
		d.t.Fatalf("left: the pods %q and the secrets %q", d.list(staticPodDir), d.list(secretsDir))
	}
}

func (d device) handOver() {
	d.t.Helper()
	renewals := 0
	for _, name := range programs() {
		d.Kube.Handle(election.LeasesPath+name, func(sdk.Request) ([]byte, error) {
			renewals++
			const lease = `{"metadata": {"name": %q}, "spec": {"holderIdentity": "someone", "renewTime": "%d"}}`
			return fmt.Appendf(nil, lease, name, renewals), nil
		})
	}
	d.Converge(manifestsName)
	d.runs(temporaryPods, hostedPods)
	wantText(d.t, d.settle().Message, "the temporary control plane to end")
	d.wantNothingLeft()
	d.runs(hostedPods)
	wantText(d.t, d.settle().Message, "to renew its lease")
	if status := d.settle(); !status.Ready {
		d.t.Fatalf("it waits for %s", status.Message)
	}
	wantText(d.t, strings.Join(d.Writes(), "\n"), "DELETE "+election.LeasesPath+assetdir.ControllerManager)
}

func TestItHandsOverAndComesBackAfterAReboot(t *testing.T) {
	d := newDevice(t).bootstrapping()
	must(t, filepath.Walk(d.Path(secretsDir), func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode() != 0o600 && info.Mode() != fs.ModeDir|0o700 {
			t.Errorf("%s has mode %s", name, info.Mode())
		}
		return err
	}))
	wantText(t, d.ReadFile(staticPodDir+"/bootstrap-kube-apiserver.yaml"), "path: "+secretsDir)
	d.handOver()

	d.boot()
	if writes := d.Converge(controlPlaneName); len(writes) > 0 {
		t.Errorf("a new plugin process wrote %q", writes)
	}

	// The API goes on calling the self-hosted pods ready.
	must(t, os.RemoveAll(d.Path(sdk.RunDir)))
	d.runs()
	d.bootstrapping().handOver()
}

func TestAPowerCutLeavesTheKubeletNoPodWithoutItsSecrets(t *testing.T) {
	d := newDevice(t).bootstrapping()
	must(t, os.RemoveAll(d.Path(sdk.RunDir)))
	d.boot().wantNothingLeft()
}

func TestAStallRemovesTheSecretsUntilTheNextAttempt(t *testing.T) {
	d := newDevice(t).bootstrapping()
	first := d.ReadFile(staticPodDir + "/bootstrap-kube-apiserver.yaml")
	wantError(t, d.TryApply(controlPlaneName), "waited too long for DaemonSet kube-system/kube-apiserver")
	d.wantNothingLeft()
	d.Apply(controlPlaneName)
	if d.ReadFile(staticPodDir+"/bootstrap-kube-apiserver.yaml") == first {
		t.Error("the kubelet would take it for the same pod, and keep the deleted folder mounted")
	}
}

func TestWhatAKillLeftIsFinished(t *testing.T) {
	for _, lost := range []string{
		"nothing", secretsDir, secretsDir + "/sa.key", attemptFile, staticPodDir + "/bootstrap-kube-scheduler.yaml",
	} {
		for _, hosted := range []bool{false, true} {
			d := newDevice(t).bootstrapping()
			must(t, os.RemoveAll(d.Path(lost)))
			if d.Describe(""); !hosted {
				d.Apply(controlPlaneName)
				wantText(t, d.Check(controlPlaneName).Message, "to hand over to it")
			}
			d.handOver()
		}
	}
}

func TestAStopRemovesTheSecrets(t *testing.T) {
	d := newDevice(t).bootstrapping()
	d.Stop(controlPlaneName)
	d.wantNothingLeft()
}

func TestAnExistingStaticPodIsNeverOverwritten(t *testing.T) {
	for name, content := range map[string]string{
		"bootstrap-kube-scheduler.yaml": "",
		"another-name.yaml": "{apiVersion: v1, kind: Pod, " +
			"metadata: {namespace: kube-system, name: bootstrap-kube-apiserver}}",
	} {
		d := newDevice(t).boot()
		d.WriteFile(staticPodDir+"/"+name, content)
		wantError(t, d.TryApply(controlPlaneName), name+" is not Keelson's")
		if d.wantNothingLeft(name); d.ReadFile(staticPodDir+"/"+name) != content {
			t.Errorf("%s was changed", name)
		}
	}
	d := newDevice(t).boot()
	d.WriteFile(staticPodDir+"/etcd.yaml", "theirs")
	wantError(t, d.TryApply(etcdName), "etcd.yaml is not Keelson's")
	wantText(t, d.ReadFile(staticPodDir+"/etcd.yaml"), "theirs")
}

func TestASuccessorThatCannotHaveItsPortTakesOverOnceItWasStarted(t *testing.T) {
	d := newDevice(t)
	d.edit(temporaryAPI, "sharing=true", "sharing=false")
	const logs = "/var/log/pods/kube-system_kube-apiserver-x7k2p_0a1b/kube-apiserver/"
	d.WriteFile(logs+"0.log", "of an earlier boot")
	d.bootstrapping().Apply(manifestsName)
	d.Kube.MarkReady()
	d.runs(temporaryPods, hostedPods)
	running, err := d.Runtime.Running(t.Context(), "")
	must(t, err)
	d.Runtime.SetRunning(running[len(running)-2:]...) // no Check ever sees the API server run
	wantText(t, d.settle().Message, "kube-apiserver to have a pod on this node")

	d.WriteFile(logs+"1.log", "its port is taken")
	d.Describe("") // as after a kill
	wantText(t, d.settle().Message, "start the self-hosted kube-apiserver again")
	d.wantNothingLeft()

	d.Apply(controlPlaneName) // it never did
	wantText(t, d.list(staticPodDir), "bootstrap-kube-apiserver.yaml")
}
