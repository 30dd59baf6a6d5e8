package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// membership is a process's place in one cgroup hierarchy.
type membership struct {
	// controllers is a v1 hierarchy's mount options, and empty for v2.
	controllers string
	mountpoint  string
	path        string
}

func (m membership) dir() string { return filepath.Join(m.mountpoint, m.path) }

// onlyV2 reports whether this is the single hierarchy of a cgroup v2 machine.
func (m membership) onlyV2() bool { return m.mountpoint == cgroupRoot }

// memberships reads a process's /proc/PID/cgroup. Hierarchies that are not
// mounted at their usual place are left out.
func memberships(file string) ([]membership, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	found := parseMemberships(string(text), func(dir string) bool {
		var stat unix.Statfs_t
		return unix.Statfs(dir, &stat) == nil &&
			(stat.Type == unix.CGROUP_SUPER_MAGIC || stat.Type == unix.CGROUP2_SUPER_MAGIC)
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("no cgroups are mounted at %s; the lab needs them", cgroupRoot)
	}
	return found, nil
}

func parseMemberships(text string, isCgroup func(dir string) bool) []membership {
	var found []membership
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		m := membership{controllers: fields[1], path: fields[2]}
		switch {
		case isCgroup(cgroupRoot) && m.controllers == "":
			m.mountpoint = cgroupRoot
			return []membership{m}
		case m.controllers == "":
			m.mountpoint = filepath.Join(cgroupRoot, "unified")
		default:
			m.mountpoint = filepath.Join(cgroupRoot, strings.TrimPrefix(m.controllers, "name="))
		}
		if isCgroup(m.mountpoint) {
			found = append(found, m)
		}
	}
	return found
}

func moveTo(dir string, pid int) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), fmt.Append(nil, pid), 0)
}
