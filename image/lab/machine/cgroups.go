package machine

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// cgroupsFile lists the node's cgroups before they are made, so that they can
// be found whenever the supervisor is killed.
const cgroupsFile = "cgroups.json"

func (n Node) cgroupName() string {
	return fmt.Sprintf("keelson-lab-%08x-%s", crc32.ChecksumIEEE([]byte(n.Dir)), n.Name)
}

// createCgroups puts pid into a new cgroup in every hierarchy.
func (n Node) createCgroups(pid int) error {
	own, err := memberships("/proc/self/cgroup")
	if err != nil {
		return err
	}
	var dirs []string
	for _, m := range own {
		parent := m.dir() // so that the caller's limits still apply
		if m.onlyV2() {
			parent = m.mountpoint // a v2 cgroup with processes in it cannot hand controllers down
		}
		dirs = append(dirs, filepath.Join(parent, n.cgroupName()))
	}
	if err := writeJSON(n.path(cgroupsFile), dirs); err != nil {
		return err
	}
	for i, dir := range dirs {
		if err := inOrder(
			func() error { return os.Mkdir(dir, 0o755) },
			func() error { return inherit(own[i], dir) },
			func() error { return moveTo(dir, pid) },
		); err != nil {
			return fmt.Errorf("make the node's cgroup: %w", err)
		}
	}
	return nil
}

// inherit gives a new cgroup what its parent does not hand down unasked.
func inherit(m membership, dir string) error {
	if m.onlyV2() {
		return enableControllers(filepath.Dir(dir))
	}
	if !slices.Contains(strings.Split(m.controllers, ","), "cpuset") {
		return nil
	}
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(dir, "..", name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), value, 0); err != nil {
			return err
		}
	}
	return nil
}

// enableControllers hands down those that the kubelet insists on.
func enableControllers(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for name := range strings.FieldsSeq(string(available)) {
		if slices.Contains([]string{"cpu", "cpuset", "io", "memory", "pids"}, name) {
			if err := os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+"+name), 0); err != nil {
				return fmt.Errorf("enable the %s controller: %w", name, err)
			}
		}
	}
	return nil
}

// removeCgroups fails for as long as a process of the node is left.
func (n Node) removeCgroups() error {
	roots, err := readJSON[[]string](n.path(cgroupsFile))
	if err != nil {
		return ignoreMissing(err)
	}
	var failures []error
	for _, root := range roots {
		if filepath.Base(root) != n.cgroupName() {
			return fmt.Errorf("%s names %s, which is not this node's cgroup; delete the file", n.path(cgroupsFile), root)
		}
		failures = append(failures, removeCgroup(root))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return ignoreMissing(os.Remove(n.path(cgroupsFile)))
}

func removeCgroup(dir string) error {
	// A container that runc has frozen cannot die until it is thawed.
	if state, err := os.OpenFile(filepath.Join(dir, "freezer.state"), os.O_WRONLY, 0); err == nil {
		_, _ = state.WriteString("THAWED")
		_ = state.Close()
	}
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		if child.IsDir() {
			_ = removeCgroup(filepath.Join(dir, child.Name())) // if it stays, so does dir
		}
	}
	if err := ignoreMissing(unix.Rmdir(dir)); err != nil {
		return &fs.PathError{Op: "remove the cgroup", Path: dir, Err: err}
	}
	return nil
}

// mountCgroups runs inside the node, and gives it the hierarchies that this machine has.
func mountCgroups(hierarchies []membership) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if hierarchies[0].onlyV2() {
		// As on a real machine, the root must be free to hand controllers down.
		leaf := filepath.Join(cgroupRoot, "init.scope")
		return inOrder(
			func() error { return mount("cgroup2", cgroupRoot, "cgroup2", flags, "") },
			func() error { return os.Mkdir(leaf, 0o755) },
			func() error { return moveTo(leaf, 0) },
		)
	}
	if err := mount("tmpfs", cgroupRoot, "tmpfs", flags, "mode=755"); err != nil {
		return err
	}
	for _, m := range hierarchies {
		kind := "cgroup"
		if m.controllers == "" {
			kind = "cgroup2"
		}
		if err := errors.Join(mountDir(kind, m.mountpoint, kind, flags, m.controllers), linkControllers(m)); err != nil {
			return err
		}
	}
	if _, err := os.Stat("/usr/lib/systemd/systemd"); err != nil {
		return ignoreMissing(err) // OpenRC uses no cgroups at all if this is read-only
	}
	return makeReadOnly(cgroupRoot) // or systemd would mount more hierarchies, which are machine-wide
}

// linkControllers makes cpu lead to cpu,cpuacct.
func linkControllers(m membership) error {
	if !strings.Contains(m.controllers, ",") {
		return nil
	}
	for name := range strings.SplitSeq(m.controllers, ",") {
		if err := os.Symlink(filepath.Base(m.mountpoint), filepath.Join(cgroupRoot, name)); err != nil {
			return err
		}
	}
	return nil
}
