package kubeadm

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/plugintest"
)

func podAfter(device *plugintest.Device, table, name string) string {
	device.Describe(table)
	device.Converge(filesName)
	device.Converge(apiPodsName)
	return strings.ReplaceAll(device.ReadFile(staticPodDir+"/"+name+".yaml"), `"`, "")
}

func wantNoText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Fatalf("want no %q in:\n%s", part, got)
		}
	}
}

func TestEtcdIsOnTheLANOnlyForOtherMembers(t *testing.T) {
	t.Parallel()
	const clients, peers = "--listen-client-urls=https://127.0.0.1:2379\n", "--listen-peer-urls=https://127.0.0.1:2380\n"
	device := foundedDevice(t)
	wantText(t, podAfter(device, "", etcdPod), clients, peers)
	wantText(t, podAfter(device, `extra_args.etcd.listen-peer-urls = "https://0.0.0.0:2380"`, etcdPod), "0.0.0.0:2380")

	device.Board.Cluster.Endpoint = "192.0.2.200:6443"
	wantNoText(t, podAfter(device, "", etcdPod), clients, peers)
	device.Board.Cluster.Endpoint = ""
	device.WriteFile(joinStateFile, `{"phase": "member", "peers": ["192.0.2.9"]}`)
	wantNoText(t, podAfter(device, "", etcdPod), clients, peers)
}

func TestTheControlPlanesDefaultsYieldToTheBoard(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	wantText(t, podAfter(device, "", apiServer), "--admission-control-config-file="+policyDir, "--audit-log-maxsize=1",
		"--"+kubeletCAFlag+"="+kubeletCA, "--profiling=false", "256Mi", "mountPath: "+policyDir)
	device.Apply("kubelet")
	wantText(t, device.ReadFile(kubeletDir+"/config.yaml"), "kubeReserved:\n  memory:")

	pod := podAfter(device, `
		pod_security = "privileged"
		kubelet.kubeReserved.memory = "77Mi"
		extra_args.api_server = {audit-policy-file = "/etc/own.yaml", profiling = "true"}
		[[patches]]
		target = "kube-apiserver"
		patch = "spec: {containers: [{name: kube-apiserver, resources: {limits: {memory: 200Mi}}}]}"`, apiServer)
	wantNoText(t, pod, "--admission-control", "--audit-log", "--profiling=false", "256Mi")
	device.Apply("kubelet")
	wantText(t, device.ReadFile(kubeletDir+"/config.yaml"), "77Mi")
}
