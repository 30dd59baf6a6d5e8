package kubeadm

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

const filesName = "kubeadm-files"

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(os.Getenv("KEELSON_TEST_PROGRAMS"), name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("$KEELSON_TEST_PROGRAMS has no %s: run make test, which gets it", name)
	}
	must(t, err)
	return path
}

// newDevice has the real kubeadm, which is given no path outside the device's root.
func newDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, New())
	must(t, os.MkdirAll(device.Path("/usr/bin"), 0o755))
	must(t, os.Symlink(program(t, "kubeadm"), device.Path("/usr/bin/kubeadm")))
	return device
}

// foundedDevice has been through a first boot, as far as etcd holding data.
func foundedDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := newDevice(t)
	device.Describe("")
	device.Converge(filesName)
	device.WriteFile(etcdDir+"/member/snap/db", "data")
	device.Writes()
	return device
}

func editNode(t *testing.T, device *plugintest.Device, edit func(*sdk.NodeFacts)) {
	t.Helper()
	node, err := device.Facts.Node(t.Context())
	must(t, err)
	edit(&node)
	device.Facts.SetNode(node)
}

func moveTo(t *testing.T, device *plugintest.Device, address string) {
	t.Helper()
	editNode(t, device, func(node *sdk.NodeFacts) { node.Address = netip.MustParseAddr(address) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("want %q in:\n%s", part, got)
		}
	}
}

func wantRefusal(t *testing.T, device *plugintest.Device, parts ...string) {
	t.Helper()
	device.Writes()
	err := device.TryApply(filesName)
	if writes := device.Writes(); err == nil || len(writes) > 0 {
		t.Fatalf("want a refusal that changes nothing, got %v and %q", err, writes)
	}
	wantText(t, err.Error(), parts...)
}

func TestDescribesWithoutKubeadm(t *testing.T) {
	t.Parallel()
	device := plugintest.New(t, New())
	for _, component := range device.Describe("") {
		if len(component.Images) > 0 {
			t.Errorf("%s names %q", component.Name, component.Images)
		}
	}
	wantRefusal(t, device, "no kubeadm")

	device.Board.Cluster.Engine = "k3s"
	if components := device.Describe(""); len(components) > 0 {
		t.Errorf("described %d components for another engine", len(components))
	}
}

func TestEveryImageOfKubeadmsIsNamed(t *testing.T) {
	t.Parallel()
	var names []string
	for _, component := range newDevice(t).Describe(`image_repository = "example.org/k8s"`) {
		for _, image := range component.Images {
			name, _, _ := strings.Cut(strings.TrimPrefix(image, "example.org/k8s/"), ":")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	const want = "coredns etcd kube-apiserver kube-controller-manager kube-proxy kube-scheduler pause"
	if got := strings.Join(slices.Compact(names), " "); got != want {
		t.Fatalf("got %s", got)
	}
}

func TestBadConfigNamesTheKey(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{
		`sans = ["a b"]`:                                        "sans.0",
		`kubelet = {maxPod = 3}`:                                "kubelet.maxPod: is not a field",
		`kubelet = {maxPods = "many"}`:                          "kubelet.maxPods: must be of type int32",
		`kubelet = {cgroupDriver = "systemd"}`:                  "plugins.node.cgroup_driver",
		`kube_proxy = {conntrack = {max = 1}}`:                  "kube_proxy.conntrack.max",
		`extra_args.etcd = {"--name" = "x"}`:                    "without the leading dashes",
		`extra_args.kubelet = {v = "1 2"}`:                      "extra_args.kubelet.v",
		`patches = [{patch = "a: 1"}]`:                          "needs a target",
		`patches = [{target = "etcd"}]`:                         "must be a mapping",
		`coredns.patches = [{kind = "Deployment", name = "x"}]`: "coredns.patches",
	} {
		_, err := newDevice(t).TryDescribe(config)
		if err == nil {
			t.Fatalf("%s was accepted", config)
		}
		wantText(t, err.Error(), want)
	}
}
