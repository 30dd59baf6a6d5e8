package machine

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// supervisorFD is the socket that the bootloader inherits.
const supervisorFD = 3

const nodePath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

func nodeEnvironment() []string {
	// Both init systems know "lxc", and then leave the hardware alone.
	return []string{nodePath, "container=lxc"}
}

// bootload is the node's first process. It does an initramfs's job and then
// becomes the init system, so it returns only on failure.
func (n Node) bootload() error {
	runtime.LockOSThread() // exec keeps only this thread's namespaces and capabilities
	unix.CloseOnExec(supervisorFD)
	supervisor := os.NewFile(supervisorFD, "supervisor")
	var (
		hierarchies []membership
		root        Root
		commandLine string
	)
	err := inOrder(
		func() error { return follow(supervisor) },
		func() (err error) {
			hierarchies, err = memberships("/proc/self/cgroup")
			return err
		},
		func() error { return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWCGROUP)) },
		func() error { return os.NewSyscallError("sethostname", unix.Sethostname([]byte(n.Name))) },
		n.configurePort,
		n.flashSlots,
		func() (err error) {
			root, commandLine, err = n.selectSlot(os.Stdout)
			return err
		},
		func() error { return n.assembleRoot(root) },
		n.enterRoot,
		guardKernel,
		func() error { return cover("/proc/cmdline", commandLine) },
		func() error { return mountCgroups(hierarchies) },
		n.writeIdentity,
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
		confine,
		func() error {
			return os.NewSyscallError("exec /sbin/init", unix.Exec("/sbin/init", []string{"/sbin/init"}, nodeEnvironment()))
		},
	)
	_, _ = fmt.Fprint(supervisor, err)
	return err
}

// follow ties the node's life to the supervisor's, and waits for its go-ahead.
func follow(supervisor *os.File) error {
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	_, err := supervisor.Read(make([]byte, 1))
	return err
}

// enterRoot leaves nothing of this machine's filesystems within reach.
func (n Node) enterRoot() error {
	return inOrder(
		func() error { return os.Chdir(n.path(rootDir)) },
		func() error { return os.NewSyscallError("pivot_root", unix.PivotRoot(".", ".")) },
		func() error { return os.NewSyscallError("unmount the old root", unix.Unmount(".", unix.MNT_DETACH)) },
		func() error { return os.Chdir("/") },
	)
}

// writeIdentity covers the image's blank files with this node's own.
func (n Node) writeIdentity() error {
	for file, content := range map[string]string{
		"/etc/machine-id":  n.MachineID + "\n",
		"/etc/hostname":    n.Name + "\n",
		"/etc/hosts":       n.Hosts(),
		"/etc/resolv.conf": fmt.Sprintf("nameserver %s\n", Gateway().Addr()),
	} {
		if info, err := os.Stat(file); err != nil || info.Size() > 0 {
			continue // the board took it away, or brought its own
		}
		if err := cover(file, content); err != nil {
			return err
		}
		if file == "/etc/resolv.conf" {
			continue // a device writes it
		}
		if err := makeReadOnly(file); err != nil {
			return err
		}
	}
	return nil
}

// Hosts returns the node's /etc/hosts.
func (n Node) Hosts() string {
	return fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", n.Address, n.Name)
}
