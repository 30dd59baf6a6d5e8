package cache

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// unusedLife outlasts a holiday.
	unusedLife = 21 * 24 * time.Hour
	// sweepStart is dated when use began to be recorded. An entry that looks
	// older may have been in use until then.
	sweepStart = "sweep-start"
)

// recordUse is best effort, since a cache may be read-only.
func recordUse(dir string) { _ = os.Chtimes(marker(dir), time.Time{}, time.Now()) }

func olderThan(file string, age time.Duration) bool {
	info, err := os.Stat(file)
	return err == nil && time.Since(info.ModTime()) > age
}

// sweep removes what was assembled here and nobody has used for long. Downloads
// stay: an offline build needs them, and their source may be gone. Whatever
// fails is tried again by the next sweep.
func (c *Cache) sweep() {
	start := filepath.Join(c.root, sweepStart)
	if _, err := os.Stat(start); err != nil {
		_ = os.WriteFile(start, nil, 0o644)
	}
	if !olderThan(start, unusedLife) {
		return
	}
	var unused []string
	for _, kind := range []string{"layers", "containers", "charts", "digests", "verdicts"} {
		entries, _ := os.ReadDir(filepath.Join(c.root, kind))
		for _, entry := range entries {
			name, isLock := strings.CutSuffix(entry.Name(), lockSuffix)
			dir := filepath.Join(c.root, kind, name)
			if isLock && (olderThan(marker(dir), unusedLife) || !complete(dir) && olderThan(dir+lockSuffix, unusedLife)) {
				unused = append(unused, dir)
			}
		}
	}
	if len(unused) == 0 {
		return
	}
	mounts := allMounts()
	for _, dir := range unused {
		// By the key alone, since the kernel escapes some characters of a path.
		if !bytes.Contains(mounts, []byte("/"+filepath.Base(dir)+"/")) {
			_ = remove(dir)
		}
	}
}

// allMounts joins the tables of every mount namespace, since a lab node that is
// up has its layers mounted in its own.
func allMounts() []byte {
	var all []byte
	seen := map[string]bool{}
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, process := range processes {
		// A process may end meanwhile.
		if table, err := os.ReadFile(process + "/mountinfo"); err == nil && !seen[string(table)] {
			seen[string(table)], all = true, append(all, table...)
		}
	}
	return all
}

// remove keeps an entry that someone is filling, or has just begun to use.
func remove(dir string) error {
	lock := flock.New(dir + lockSuffix)
	if held, err := lock.TryLock(); !held {
		return err
	}
	defer func() { _ = lock.Close() }()
	// From the rename on, Get waits for the lock. One that came before has left its date.
	aside := dir + ".unused"
	if err := os.Rename(marker(dir), aside); err == nil && !olderThan(aside, unusedLife) {
		return os.Rename(aside, marker(dir))
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(aside)); err != nil {
		return err
	}
	return os.Remove(lock.Path())
}
