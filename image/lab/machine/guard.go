package machine

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// privateDir contains the files that cover others.
const privateDir = "/run/lab"

// guardKernel leaves only the network's settings, which are the node's own,
// writable. It runs inside the node.
func guardKernel() error {
	return inOrder(
		func() error { return bind("/proc/sys/net", "/proc/sys/net") },
		func() error { return mount("/proc/sys", "/proc/sys", "", unix.MS_BIND|unix.MS_REC, "") },
		func() error { return makeReadOnly("/proc/sys") },
		func() error { return protect("/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs") },
		coverKubeletSysctls,
		func() error {
			return coverWithContentOf("/proc/sys/kernel/random/boot_id", "/proc/sys/kernel/random/uuid")
		},
	)
}

func protect(paths ...string) error {
	for _, path := range paths {
		err := inOrder(func() error { return bind(path, path) }, func() error { return makeReadOnly(path) })
		if err := ignoreMissing(err); err != nil {
			return err
		}
	}
	return nil
}

// coverKubeletSysctls gives the kubelet private copies of the machine-wide
// settings that it refuses to start without setting.
func coverKubeletSysctls() error {
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		file := filepath.Join("/proc/sys", name)
		if err := ignoreMissing(coverWithContentOf(file, file)); err != nil {
			return err
		}
	}
	return nil
}

func coverWithContentOf(file, source string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return cover(file, string(content))
}

// cover mounts a private file with the given content over file.
func cover(file, content string) error {
	private := filepath.Join(privateDir, filepath.Base(file))
	return inOrder(
		func() error { return os.MkdirAll(privateDir, 0o755) },
		func() error { return os.WriteFile(private, []byte(content), 0o644) },
		func() error { return bind(private, file) },
	)
}
