package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// SetFrozen stops or continues every process of the node. Its watchdog, its clock and its network stack go on.
func (n Node) SetFrozen(frozen bool) error {
	if n.Emulator != nil {
		return errors.New("a QEMU node cannot be frozen, since its watchdog would stop with it")
	}
	cgroups, err := readJSON[[]string](n.path(cgroupsFile))
	if _, on := n.On(); !on || err != nil {
		return fmt.Errorf("%s %w", n.Name, ErrNotRunning)
	}
	for _, freezer := range []struct{ file, on, off string }{
		{"freezer.state", "FROZEN", "THAWED"}, {"cgroup.freeze", "1", "0"},
	} {
		at := slices.IndexFunc(cgroups, func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, freezer.file))
			return err == nil && filepath.Base(dir) == n.cgroupName()
		})
		if at < 0 {
			continue
		}
		state := freezer.off
		if frozen {
			state = freezer.on
		}
		return os.WriteFile(filepath.Join(cgroups[at], freezer.file), []byte(state), 0)
	}
	return errors.New("this machine's cgroups have no freezer")
}
