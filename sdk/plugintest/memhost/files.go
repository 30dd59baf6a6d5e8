package memhost

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// hashLimit is the size beyond which a file is compared by its time, not its content.
const hashLimit = 1 << 20

type fileState struct {
	mode     fs.FileMode
	content  [sha256.Size]byte
	modified time.Time
}

// TrackFiles runs work and returns the files under Root that it changed, as
// "write /etc/x" and "remove /etc/x". They are added to the log of writes too,
// after work's other writes. Folders are not listed.
func (d *Device) TrackFiles(work func()) []string {
	before := d.files(false)
	work()
	changes := differences(before, d.files(false))
	defer d.core.lock()()
	d.core.writes = append(d.core.writes, changes...)
	return changes
}

// TouchedFiles is TrackFiles for work that must only read. It also lists folders that were
// made or removed, and files that were written with the content that they had. It logs nothing.
func (d *Device) TouchedFiles(work func()) []string {
	before := d.files(true)
	work()
	return differences(before, d.files(true))
}

func differences(before, after map[string]fileState) (changes []string) {
	for _, path := range slices.Sorted(maps.Keys(after)) {
		if was, found := before[path]; !found || was != after[path] {
			changes = append(changes, "write "+path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if _, found := after[path]; !found {
			changes = append(changes, "remove "+path)
		}
	}
	return changes
}

// files skips what cannot be read, which a test may arrange on purpose.
func (d *Device) files(strict bool) map[string]fileState {
	files := map[string]fileState{}
	_ = fs.WalkDir(os.DirFS(d.Root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (strict || !entry.IsDir()) {
			files["/"+path] = stateOf(filepath.Join(d.Root, path), strict)
		}
		return nil
	})
	return files
}

// statesAt describes what a watch on a path covers: the file, or the folder and its entries.
func statesAt(path string) map[string]fileState {
	states := map[string]fileState{"": stateOf(path, true)}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		states["."] = stateOf(target, true)
	}
	if states["."].mode.IsDir() {
		entries, _ := os.ReadDir(path) // what cannot be read counts as absent
		for _, entry := range entries {
			states[entry.Name()] = stateOf(filepath.Join(path, entry.Name()), true)
		}
	}
	return states
}

func stateOf(path string, withTime bool) fileState {
	info, err := os.Lstat(path)
	if err != nil {
		return fileState{}
	}
	state := fileState{mode: info.Mode()}
	if info.Mode().IsRegular() && (withTime || info.Size() > hashLimit) {
		state.modified = info.ModTime()
	}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(path)
		state.content = sha256.Sum256([]byte(target))
	case info.Mode().IsRegular() && info.Size() <= hashLimit:
		content, _ := os.ReadFile(path)
		state.content = sha256.Sum256(content)
	}
	return state
}
