package kubeadm

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func TestKubeletIsReadyOnlyWhileItAnswers(t *testing.T) {
	t.Parallel()
	health := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer health.Close()
	device := newDevice(t)
	device.Describe(fmt.Sprint("kubelet.healthzPort = ", netip.MustParseAddrPort(health.Listener.Addr().String()).Port()))
	if device.TryApply("kubelet") == nil || device.Services.Running("kubelet") {
		t.Fatal("the kubelet started with no config")
	}
	device.Converge(filesName)
	device.Converge("kubelet")
	health.Close()
	wantText(t, device.Check("kubelet").Message, "the kubelet to answer")
}

func TestObjectsAreTheSameOnEveryBoot(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	for _, name := range []string{"cluster-bootstrap", coreaddons.KubeProxyName, coreaddons.CoreDNSName} {
		device.Converge(name)
		device.Describe("")
		if writes := device.Converge(name); len(writes) > 0 {
			t.Errorf("%s: wrote %q", name, writes)
		}
	}
	moveTo(t, device, "198.51.100.7")
	wantText(t, strings.Join(device.Converge(coreaddons.KubeProxyName), "\n"),
		"ConfigMap kube-system/kube-proxy", "DaemonSet")
}

func TestCoreDNSForwardsOnlyToServersItCanReach(t *testing.T) {
	t.Parallel()
	device := plugintest.Start(t, New(), "")
	corefile := func() string {
		objects := device.Render(coreaddons.CoreDNSName)
		return objects[len(objects)-1].String("data", "Corefile")
	}
	device.Converge(coreaddons.ResolverName)
	device.WriteFile("/etc/resolv.conf", "nameserver 127.0.0.53\n")
	if strings.Contains(corefile(), "forward") {
		t.Fatal(corefile())
	}
	device.WriteFile("/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.53\nnameserver 10.96.0.10\n")
	wantText(t, corefile(), "forward . 192.0.2.53 {")
	device.Converge(coreaddons.ResolverName)
	wantText(t, device.ReadFile(coreaddons.PodResolvConf), "192.0.2.53")
}

func TestOnlyThisNodesEndedProcessesLoseTheirLease(t *testing.T) {
	t.Parallel()
	device := plugintest.Start(t, New(), "")
	device.WriteFile("/proc/sys/kernel/hostname", "box\n")
	ref := sdk.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: systemNamespace, Name: scheduler}
	device.Kube.Handle(election.LeasesPath+scheduler, func(request sdk.Request) ([]byte, error) {
		lease := device.Kube.Object(ref)
		if request.Method == http.MethodDelete && strings.Contains(string(request.Body), lease.String("metadata", "uid")) {
			device.Kube.Drop(ref)
		}
		return json.Marshal(lease)
	})
	hold := func(holder string) {
		device.Kube.Put(kubeobject.New(ref.APIVersion, ref.Kind, ref.Namespace,
			ref.Name, sdk.Object{"spec": sdk.Object{"holderIdentity": holder}}))
	}
	for i, c := range []struct {
		situation, before, now string
		reboot, peer, released bool
	}{
		{"this boot's", "box_1", "box_1", false, false, false},
		{"an earlier boot's", "box_2", "box_2", true, false, true},
		{"a successor's", "box_3", "box_4", true, false, false},
		{"another host's", "peer_5", "peer_5", true, false, false},
		{"a namesake's", "box_6", "box_6", true, true, false},
	} {
		if c.peer {
			device.Facts.SetMembers(sdk.Member{Name: "node-1", Role: sdk.ControlPlane},
				sdk.Member{Name: "node-2", Role: sdk.ControlPlane})
		}
		hold(c.before)
		device.Converge("leader-record")
		hold(c.now)
		if c.reboot {
			editNode(t, device, func(node *sdk.NodeFacts) { node.BootID = fmt.Sprint("later-", i) })
		}
		device.Apply(election.DeadLeasesName)
		if released := device.Kube.Object(ref) == nil; released != c.released {
			t.Errorf("%s lease: released is %t", c.situation, released)
		}
	}
}

func TestADeletedNodeRestartsTheKubeletOnce(t *testing.T) {
	t.Parallel()
	const name = "kubelet-registration"
	device := plugintest.Start(t, New(), "")
	node := kubeobject.New("v1", "Node", "", "node-1", nil)
	device.Apply(name)
	device.Kube.Put(node)
	device.Converge(name)
	device.Kube.Drop(node.Ref())
	device.Apply(name)
	device.Apply(name)
	if writes := device.Writes(); !slices.Equal(writes, []string{"restart kubelet"}) {
		t.Fatalf("wrote %q", writes)
	}
}
