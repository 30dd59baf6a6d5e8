package machine

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestCgroupLayouts(t *testing.T) {
	const v1 = "3:cpu,cpuacct:/a\n2:rdma:/\n1:name=systemd:/b:c\n0::/d\n"
	cpu := membership{"cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct", "/a"}
	named := membership{"name=systemd", "/sys/fs/cgroup/systemd", "/b:c"}
	unified := membership{"", "/sys/fs/cgroup/unified", "/d"}
	only := membership{"", "/sys/fs/cgroup", "/d"}
	for name, layout := range map[string]struct {
		text string
		want []membership
	}{
		"v1":                            {v1, []membership{cpu, named}},
		"hybrid":                        {v1, []membership{cpu, named, unified}},
		"v2":                            {"0::/d\n", []membership{only}},
		"v2 with an unrelated v1 mount": {"1:net_cls:/\n0::/d\n", []membership{only}},
	} {
		mounted := func(dir string) bool {
			return slices.ContainsFunc(layout.want, func(m membership) bool { return m.mountpoint == dir })
		}
		if got := parseMemberships(layout.text, mounted); !slices.Equal(got, layout.want) {
			t.Errorf("%s: got %v, want %v", name, got, layout.want)
		}
	}
}

// Only the check is called, never the ioctl that it guards.
func TestFolderOnAnotherFilesystemIsNotTheDisk(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, diskFile)
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	open, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = open.Close() }()
	if err := (disk{file: file, device: file, dir: dir}).verifyIsOnDisk(open); err == nil {
		t.Error("a plain folder passed for the node's disk")
	}
}

func TestReusedProcessNumberIsNotTheNode(t *testing.T) {
	if !identify(os.Getpid()).alive() {
		t.Error("this process is not alive")
	}
	for _, p := range []process{{}, {PID: os.Getpid()}, {PID: os.Getpid(), Birth: "an earlier boot/1"}} {
		if p.alive() {
			t.Errorf("%+v passed for a live process", p)
		}
	}
}
