package memory

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// upgraded is a control plane that has run pods with no reservation. Its board reserves nothing.
type upgraded struct {
	t      *testing.T
	device *memhost.Device
	host   *sdk.Host
}

func newUpgraded(t *testing.T, name string, api *memhost.Kube) upgraded {
	device := memhost.New(t.TempDir())
	u := upgraded{t, device, device.Host()}
	if api == nil {
		api = device.Kube
	}
	u.host.Kube = api
	device.Facts.SetNode(sdk.NodeFacts{Name: name, Role: sdk.ControlPlane})
	device.Facts.SetMembers(sdk.Member{Name: "a", Role: sdk.ControlPlane, Ready: true},
		sdk.Member{Name: "b", Role: sdk.ControlPlane, Ready: true})
	device.Facts.SetReadiness(sdk.Readiness{Ready: true})
	for _, node := range []string{"a", "b"} {
		api.Put(kubeobject.New("v1", "Node", "", node,
			sdk.Object{"status": sdk.Object{"allocatable": sdk.Object{"memory": "2097152Ki"}}}))
	}
	u.write(kubeletHome+"/config.yaml", "{}")
	u.write("/proc/meminfo", "MemTotal: 2097152 kB\nMemAvailable:   1048576 kB\n")
	return u
}

func (u upgraded) write(file, text string) {
	if err := u.host.WriteFile(file, []byte(text), 0o644); err != nil {
		u.t.Fatal(err)
	}
}

func (u upgraded) plan() plan.Planner {
	none := func(context.Context, *sdk.Host) (sdk.Object, error) { return sdk.Object{}, nil }
	return (&Adopter{Kubelet: none, StaticPods: true}).plan
}

// step takes one, and returns the warnings.
func (u upgraded) step() string {
	u.t.Helper()
	step, err := u.plan()(u.t.Context(), u.host)
	if err == nil && step.Do != nil {
		err = step.Do()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	return strings.Join(step.Status.Warnings, "")
}

func (u upgraded) want(reserves bool, warning string) {
	u.t.Helper()
	u.step()
	u.step()
	got, config := u.step(), sdk.Object{}
	err := ReserveIfDue(u.t.Context(), u.host, config, false)
	if err != nil || (len(config) > 0) != reserves || !strings.Contains(got, warning) {
		u.t.Fatalf("the config has %v (%v), with the warning %q; want %t and %q", config, err, got, reserves, warning)
	}
}

func TestAnUpgradedNodeReservesOnlyOnceItsPodsFit(t *testing.T) {
	u := newUpgraded(t, "a", nil)
	request := func(node, size string) {
		u.device.Kube.Put(
			manifest.MustParse("pod", fmt.Appendf(nil, `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default},
  spec: {nodeName: %q, containers: [{name: c, resources: {requests: {memory: %s}}}]}}`, node, size))...)
	}
	u.device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	u.want(false, "this slot is committed")
	u.device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	for _, node := range []string{"a", ""} {
		request(node, "1700Mi")
		u.want(false, "MiB less")
	}
	request("a", "1G")
	u.write("/proc/meminfo", "MemAvailable: 102400 kB\n")
	u.want(false, "pods on this node use")
	u.write("/proc/meminfo", "MemAvailable: 1048576 kB\n")
	u.want(true, "")
}

func TestANewNodeReservesFromItsFirstConfigOn(t *testing.T) {
	u := newUpgraded(t, "a", nil)
	u.device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	if err := os.Remove(u.host.Path(kubeletHome + "/config.yaml")); err != nil {
		t.Fatal(err)
	}
	u.want(true, "")
	if err := KeepReserving(t.Context(), u.host); err != nil {
		t.Fatal(err)
	}
	u.write(kubeletHome+"/config.yaml", "{}")
	u.want(true, "")
}

func TestControlPlanesBeginToReserveOneAtATime(t *testing.T) {
	a := newUpgraded(t, "a", nil)
	b := newUpgraded(t, "b", a.device.Kube)
	// Both claim at the same moment.
	claim, err := b.plan()(t.Context(), b.host)
	if a.step(); err != nil || claim.Do() != nil {
		t.Fatal("b could not claim", err)
	}
	a.want(false, "on node b")
	b.want(false, "on node a")
	a.step()
	a.device.Facts.SetReadiness(sdk.Readiness{Reason: "it restarts"})
	a.want(true, "")
	b.want(false, "on node a")
	a.device.Facts.SetReadiness(sdk.Readiness{Ready: true})
	a.step()
	b.want(true, "")
}

func TestAPodsRequestIsCountedInEveryForm(t *testing.T) {
	for text, want := range map[string]int64{
		"": 0, "12": 12, "1500m": 2, "2k": 2000, "1e3": 1000, "3Ki": 3072, "1G": 1e9, "2Gi": 2 << 30,
	} {
		if got := bytesOf(text); got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
	asking := func(size string) sdk.Object {
		return sdk.Object{"resources": sdk.Object{"requests": sdk.Object{"memory": size}}}
	}
	sidecar := asking("10")
	sidecar["restartPolicy"] = "Always"
	spec := sdk.Object{
		"containers": []sdk.Object{asking("1"), asking("2")}, "initContainers": []sdk.Object{sidecar, asking("100")},
		"overhead": sdk.Object{"memory": "1k"},
	}
	if got := requestOf(sdk.Object{"spec": spec}); got != 1110 {
		t.Errorf("the pod requests %d", got)
	}
}
