package node

import (
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk"
)

func TestContainerdConfigLayers(t *testing.T) {
	device := newDevice(t)
	device.Board.Images.Snapshotter = "native"
	device.Describe("[containerd.plugins.\"io.containerd.cri.v1.images\"]\nmax_concurrent_downloads = 7")
	device.Facts.Contribute(sdk.RuntimeSettings{
		SandboxImage: "example.org/pause:1",
		CNIConfigDir: "/etc/cni/net.d",
		CNIBinDirs:   []string{"/opt/cni/bin"},
		Handlers:     map[string]sdk.RuntimeHandler{"gpu.v1": {Binary: `/usr/bin/a "b"`}},
		Environment:  map[string]string{"HTTPS_PROXY": "http://u:p$w@proxy:3128"},
		Config: sdk.Object{"plugins": sdk.Object{criRuntime: sdk.Object{
			"cni": sdk.Object{"conf_dir": "/etc/cni/multus", "max_conf_num": 1},
		}}},
	}.Contribution())
	device.Converge("containerd")

	var got sdk.Object
	if _, err := toml.Decode(device.ReadFile(containerdConfig), &got); err != nil {
		t.Fatal(err)
	}
	images, runtime := got.Object("plugins", criImages), got.Object("plugins", criRuntime)
	for i, pair := range [][2]any{
		{got.Get("version"), int64(3)},
		{images.Get("snapshotter"), "native"},
		{images.Get("max_concurrent_downloads"), int64(7)},
		{images.Get("pinned_images", "sandbox"), "example.org/pause:1"},
		{runtime.Get("cni", "conf_dir"), "/etc/cni/multus"},
		{runtime.Get("cni", "max_conf_num"), int64(1)},
		{strings.Join(runtime.Strings("cni", "bin_dirs"), " "), "/opt/cni/bin /usr/lib/cni /usr/libexec/cni"},
		{runtime.Get("containerd", "runtimes", "gpu.v1", "options", "BinaryName"), `/usr/bin/a "b"`},
		{runtime.Get("containerd", "runtimes", "gpu.v1", "options", "SystemdCgroup"), true},
		{device.ReadFile(containerdEnvironment), "HTTPS_PROXY=http://u:p$w@proxy:3128\n"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%d: got %#v, want %#v", i, pair[0], pair[1])
		}
	}
}

func TestContainerdRestartsOnlyForNewSettings(t *testing.T) {
	device := newDevice(t)
	device.Services.SetSystem("openrc")
	device.Describe("")
	device.Converge("containerd")
	if driver := device.Check("containerd").Outputs[sdk.OutputCgroupDriver]; driver != "cgroupfs" {
		t.Fatalf("the driver under OpenRC is %q", driver)
	}
	device.Describe("containerd = {debug = {level = 'debug'}}")
	if writes := device.Converge("containerd"); !slices.Contains(writes, "restart containerd") {
		t.Fatalf("wrote %q", writes)
	}
	device.Describe(`cgroup_driver = "systemd"`)
	wantError(t, device.TryApply("containerd"), "runs openrc")
}

func TestEnvironmentThatWouldBeMisreadIsRefusedUnquoted(t *testing.T) {
	for _, value := range []string{"secret\nPATH=/", `secret\`, `"secret"`, " secret"} {
		_, err := marshalEnvironment(map[string]string{"A": value})
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestCNIResultsAreDroppedOncePerBoot(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	device.WriteFile(cniResults+"/old", "")
	device.Converge("containerd")
	device.WriteFile(cniResults+"/new", "{}")
	device.Services.Crash("containerd")
	device.Converge("containerd")
	if exists(device, cniResults+"/old") || !exists(device, cniResults+"/new") {
		t.Fatal("want only this boot's result")
	}
}
