package doctor

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

type mount struct{ point, fsType, options string }

// mounts is the mount table, as it is or as the root declares it. Later ones lie on top.
type mounts struct {
	root  root
	table []mount
}

func findMounts(target Target, init initSystem) (mounts, error) {
	m := mounts{root: root(target.Root)}
	if target.Running {
		return m, m.readRunning()
	}
	m.add("/run", "tmpfs", "") // both init systems mount it themselves
	for line := range strings.Lines(m.root.read("/etc/fstab")) {
		fields := append(strings.Fields(line), "")
		if len(fields) > 3 && !strings.HasPrefix(fields[0], "#") && !hasOption(fields[3], "noauto") {
			m.add(fields[1], fields[2], fields[3])
		}
	}
	for _, unit := range init.mountUnits() {
		m.add(setting(unit, "Where"), setting(unit, "Type"), setting(unit, "Options"))
	}
	if len(target.Persistent) > 0 {
		m.add("/", "", "ro")
	}
	for _, dir := range target.Persistent {
		if !path.IsAbs(dir) {
			return m, fmt.Errorf("the persistent folder %q must be an absolute path on the device", dir)
		}
		m.add(dir, "", "rw")
	}
	return m, nil
}

func (m *mounts) readRunning() error {
	const file = "/proc/self/mountinfo"
	table, err := mountinfo.GetMountsFromReader(strings.NewReader(m.root.read(file)), nil)
	if err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	for _, info := range table {
		m.table = append(m.table, mount{info.Mountpoint, info.FSType, info.Options + "," + info.VFSOptions})
	}
	return nil
}

func (m *mounts) add(point, fsType, options string) {
	if path.IsAbs(point) {
		m.table = append(m.table, mount{m.root.follow(point), fsType, options})
	}
}

func setting(unit, key string) string {
	if match := regexp.MustCompile(`(?m)^\s*` + key + `\s*=\s*(\S+)`).FindStringSubmatch(unit); match != nil {
		return match[1]
	}
	return ""
}

func hasOption(options, option string) bool {
	return slices.Contains(strings.Split(options, ","), option)
}

func within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

func (m mounts) checkWritable(dir string) *Finding {
	const wayOut = "mount persistent storage at it or above it, or make it a link into such a mount"
	var top *mount
	resolved := m.root.follow(dir)
	for i, candidate := range m.table {
		if within(resolved, candidate.point) && (top == nil || len(candidate.point) >= len(top.point)) {
			top = &m.table[i]
		}
	}
	switch {
	case top == nil:
		return unknown("name what the device mounts writable with --persistent, or give --persistent / if its root is",
			"what is writable: /etc/fstab does not say how / is mounted")
	case hasOption(top.options, "ro"), slices.Contains([]string{"squashfs", "erofs"}, top.fsType):
		return problem(wayOut, "%s is read-only, because it is on %s", dir, top.point)
	case slices.Contains([]string{"tmpfs", "ramfs", "rootfs"}, top.fsType) && !within(dir, "/run"):
		return problem(wayOut, "%s would not survive a reboot, because it is in memory on %s", dir, top.point)
	}
	return nil
}
