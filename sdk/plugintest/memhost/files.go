package memhost

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// hashLimit is the size beyond which a file is told by its time, not its content.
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
	before := d.files()
	work()
	after := d.files()
	var changes []string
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
	defer d.core.lock()()
	d.core.writes = append(d.core.writes, changes...)
	return changes
}

// files passes over what cannot be read, as a test may arrange on purpose.
func (d *Device) files() map[string]fileState {
	files, root := map[string]fileState{}, os.DirFS(d.Root)
	_ = fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files["/"+path] = stateOf(root, path)
		}
		return nil
	})
	return files
}

func stateOf(root fs.FS, path string) fileState {
	info, err := fs.Lstat(root, path)
	if err != nil {
		return fileState{}
	}
	state := fileState{mode: info.Mode()}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := fs.ReadLink(root, path)
		state.content = sha256.Sum256([]byte(target))
	case info.Size() > hashLimit:
		state.modified = info.ModTime()
	case info.Mode().IsRegular():
		content, _ := fs.ReadFile(root, path)
		state.content = sha256.Sum256(content)
	}
	return state
}
