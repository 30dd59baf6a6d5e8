package boost

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
)

const (
	v2Top = "/sys/fs/cgroup"
	v1Top = v2Top + "/cpuset"
)

// change is one cpuset's value before the boost and during it.
type change struct {
	Before cpus `json:"before"`
	During cpus `json:"during"`
}

func readCPUs(host *sdk.Host, file string) (cpus, error) {
	text, err := os.ReadFile(host.Path(file))
	if err != nil {
		return nil, err
	}
	return parseCPUs(string(text))
}

func cpusFile(dir string) string { return dir + "/cpuset.cpus" }

// hierarchy returns the top of the cpusets, and the CPUs that are online.
func hierarchy(host *sdk.Host) (top string, online cpus, err error) {
	if online, err = readCPUs(host, v2Top+"/cpuset.cpus.effective"); err == nil {
		return v2Top, online, nil
	}
	online, err = readCPUs(host, cpusFile(v1Top))
	return v1Top, online, err
}

// plan works out the changes, and makes none.
func (c config) plan(host *sdk.Host) (changes map[string]change, warnings []string, err error) {
	top, extra, err := hierarchy(host)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, []string{"there was no boost: the cpuset controller is not mounted below " + v2Top}, nil
	} else if err != nil {
		return nil, nil, err
	}
	if chosen, _ := parseCPUs(c.CPUs); len(chosen) > 0 {
		extra = chosen.within(extra)
	}
	changes = map[string]change{}
	for _, name := range c.Cgroups {
		if _, err := os.Stat(host.Path(path.Join(top, name))); err != nil {
			warnings = append(warnings, fmt.Sprintf("there was no cgroup %s in %s to widen when the boost began", name, top))
			continue
		}
		for dir := path.Join(top, name); dir != top; dir = path.Dir(dir) {
			before, err := readCPUs(host, cpusFile(dir))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, nil, err
			}
			// Under v2, a cgroup with no set of its own follows its parent.
			if during := before.with(extra); len(before) > 0 && len(during) > len(before) {
				changes[dir] = change{Before: before, During: during}
			}
		}
	}
	return changes, warnings, nil
}

func widen(host *sdk.Host, changes map[string]change) error {
	targets := map[string]cpus{}
	for dir, c := range changes {
		targets[dir] = c.During
	}
	return move(host, targets)
}

// restore leaves a set as it is if someone else has chosen a new value for it.
func restore(host *sdk.Host, changes map[string]change) error {
	targets := map[string]cpus{}
	for dir, c := range changes {
		if now, err := readCPUs(host, cpusFile(dir)); err == nil && slices.Equal(now, c.During) {
			targets[dir] = c.Before
		}
	}
	// Under v2 the kernel keeps descendants within their parents. Under v1 it refuses the parent instead.
	if top, _, _ := hierarchy(host); top == v1Top {
		for _, dir := range slices.Sorted(maps.Keys(targets)) {
			confine(host, dir, targets)
		}
	}
	return move(host, targets)
}

// confine adds targets for the descendants that have copied a wide set.
func confine(host *sdk.Host, dir string, targets map[string]cpus) {
	entries, _ := os.ReadDir(host.Path(dir)) // one that is gone has no children
	for _, entry := range entries {
		child := path.Join(dir, entry.Name())
		wanted, planned := targets[child]
		if !planned && entry.IsDir() {
			wanted, _ = readCPUs(host, cpusFile(child))
		}
		if len(wanted) == 0 {
			continue
		}
		if targets[child] = wanted.within(targets[dir]); len(targets[child]) == 0 {
			targets[child] = targets[dir]
		}
		confine(host, child, targets)
	}
}

// move keeps each set within its parent's at every step: CPUs are added
// ancestors first, and then taken away children first.
func move(host *sdk.Host, targets map[string]cpus) error {
	dirs := slices.Sorted(maps.Keys(targets))
	for _, dir := range dirs {
		if err := update(host, dir, targets[dir].with); err != nil {
			return err
		}
	}
	var errs []error
	for _, dir := range slices.Backward(dirs) {
		errs = append(errs, update(host, dir, func(cpus) cpus { return targets[dir] }))
	}
	return errors.Join(errs...)
}

// update skips a cgroup that is gone.
func update(host *sdk.Host, dir string, next func(now cpus) cpus) error {
	now, err := readCPUs(host, cpusFile(dir))
	if err == nil && !slices.Equal(now, next(now)) {
		err = os.WriteFile(host.Path(cpusFile(dir)), []byte(next(now).String()+"\n"), 0o644)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("set the CPUs of %s to %s: %w", dir, next(now), err)
	}
	return nil
}
