package node

import (
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

const sharedMounts = `1 0 8:1 / / ro shared:1 - squashfs /dev/sda1 ro
2 1 0:2 / /sys/fs/cgroup rw shared:2 - cgroup2 cgroup2 rw
`

// newDevice has the files of a kernel that is fit for Kubernetes. Components
// that use the network are tested on newNetworkedDevice instead.
func newDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, New())
	device.WriteFile("/proc/self/mountinfo", sharedMounts)
	device.WriteFile("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu io memory pids\n")
	device.WriteFile("/proc/sys/net/ipv4/ip_forward", "1\n")
	device.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", "1\n")
	return device
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Fatalf("want %q in:\n%s", part, got)
	}
}

func wantWaiting(t *testing.T, status sdk.Status, part string) {
	t.Helper()
	if status.Ready || status.Drifted {
		t.Fatalf("want a wait for %q, got %+v", part, status)
	}
	wantText(t, status.Message, part)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q", part)
	}
	wantText(t, err.Error(), part)
}

func exists(device *plugintest.Device, path string) bool {
	_, err := os.Stat(device.Path(path))
	return err == nil
}

func TestBadConfigNamesTheKey(t *testing.T) {
	for config, want := range map[string]string{
		`modules = ["a b"]`:                    "modules.0",
		`sysctls = {"../../etc/passwd" = "1"}`: "sysctls",
		`wait_for_paths = ["vault"]`:           "wait_for_paths.0",
		`wait_for_mounts = ["vault"]`:          "wait_for_mounts.0",
		`fallback_address = "169.254.0.1"`:     "fallback_address",
		`network = "flannel"`:                  "network",
		`containerd = {version = 2}`:           "containerd.version",
	} {
		_, err := newDevice(t).TryDescribe(config)
		wantError(t, err, want)
	}
}

func TestSysctlsAreWrittenOnlyWhereTheyDiffer(t *testing.T) {
	device := newDevice(t)
	device.WriteFile("/proc/sys/net/ipv4/ip_forward", "0\n")
	device.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", "1024\t65000\n")
	device.Describe(`sysctls = {"net.ipv4.ip_local_port_range" = "1024 65000"}`)
	if writes := device.Converge(kernelName); !slices.Equal(writes, []string{"write /proc/sys/net/ipv4/ip_forward"}) {
		t.Fatalf("wrote %q", writes)
	}
}

func TestASysctlThatTheKernelDoesNotTakeIsAWarning(t *testing.T) {
	device := newDevice(t)
	device.WriteFile("/proc/sys/vm/swappiness", "60\n")
	must(t, os.Symlink(os.DevNull, device.Path("/proc/sys/vm/forgetful")))
	device.Describe(`sysctls = {"net.ipv4" = "1", "vm.forgetful" = "1", "vm.swapiness" = "0", "vm.swappiness" = "0"}`)
	must(t, device.TryApply(kernelName))
	status := device.Check(kernelName)
	if !status.Ready || len(status.Warnings) != 3 || device.ReadFile("/proc/sys/vm/swappiness") != "0\n" {
		t.Fatalf("got %+v", status)
	}
	wantText(t, status.Warnings[1], "vm.forgetful")
	wantText(t, status.Warnings[2], "no sysctl vm.swapiness")

	must(t, os.Remove(device.Path("/proc/sys/net/ipv4/ip_forward")))
	wantError(t, device.TryApply(kernelName), "no sysctl net.ipv4.ip_forward")
}

func TestMissingCgroupControllerIsNamed(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	device.WriteFile("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu io pids\n")
	wantWaiting(t, device.Check(kernelName), "cgroup_enable=memory")

	root := "1 0 8:1 / / ro shared:1 - squashfs /dev/sda1 ro\n"
	device.WriteFile("/proc/self/mountinfo",
		root+"2 1 0:2 / /sys/fs/cgroup/all rw shared:2 - cgroup cgroup rw,cpu,cpuacct,cpuset,memory,devices\n")
	wantWaiting(t, device.Check(kernelName), "controller pids")
	device.WriteFile("/proc/self/mountinfo", root)
	wantWaiting(t, device.Check(kernelName), "cgroups to be mounted")
}

func TestPrivateMountIsDrift(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	device.WriteFile("/proc/self/mountinfo", sharedMounts+"3 1 8:2 / /var rw - ext4 /dev/sda2 rw\n")
	if status := device.Check(kernelName); !status.Drifted || !strings.Contains(status.Message, "/var") {
		t.Fatalf("got %+v", status)
	}
}

func TestBareFolderIsNotAMount(t *testing.T) {
	device := newDevice(t)
	device.WriteFile("/vault/other", "")
	device.Describe("wait_for_mounts = [\"/vault/\"]\nwait_for_paths = [\"/vault/key\"]")
	wantWaiting(t, device.Check(pathsName), "mounted at /vault")
	device.WriteFile("/proc/self/mountinfo", sharedMounts+"3 1 8:2 / /vault rw - ext4 /dev/dm-0 rw\n")
	wantWaiting(t, device.Check(pathsName), "/vault/key")
	device.WriteFile("/vault/key", "")
	device.Converge(pathsName)
}
