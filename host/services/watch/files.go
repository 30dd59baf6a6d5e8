package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/fsnotify/fsnotify"

	"keelson.dev/keelson/host/scheduler/reads"
)

// files watches folders, never files: a file that is replaced by a rename
// would take its watch with it.
type files struct {
	inotify *fsnotify.Watcher
	targets reads.Topics[string]

	mu    sync.Mutex
	users map[string]int
}

func newFiles() (*files, error) {
	inotify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch files: %w; check fs.inotify.max_user_instances", err)
	}
	f := &files{inotify: inotify, users: map[string]int{}}
	go f.dispatch()
	return f, nil
}

func (f *files) close() error { return f.inotify.Close() }

func (f *files) dispatch() {
	for {
		select {
		case event, open := <-f.inotify.Events:
			if !open {
				return
			}
			changed := filepath.Clean(event.Name)
			f.targets.ChangedWhere(func(target string) bool {
				return target == changed || target == filepath.Dir(changed) || strings.HasPrefix(target, changed+"/")
			})
		case _, open := <-f.inotify.Errors:
			if !open {
				return
			}
			f.targets.ChangedWhere(func(string) bool { return true }) // events were lost
		}
	}
}

// subscribe is good for one change: a path that has come into being is watched
// more closely when its reader subscribes again.
func (f *files) subscribe(path string, wake func()) (func(), error) {
	var releases []func()
	release := func() {
		for _, release := range releases {
			release()
		}
	}
	for _, target := range targetsOf(path) {
		releases = append(releases, f.targets.Subscribe(target, wake))
		// Folders may come and go while we look, so go on until they stop changing.
		var watched []string
		for dirs := foldersOf(target); !slices.Equal(dirs, watched); dirs = foldersOf(target) {
			for _, dir := range dirs {
				if err := f.acquire(dir); err != nil {
					release()
					return nil, fmt.Errorf("watch %s: %w", dir, err)
				}
				releases = append(releases, func() { f.drop(dir) })
			}
			watched = dirs
		}
	}
	return release, nil
}

// targetsOf returns path with its folders' links resolved, and what it links
// to. inotify knows a folder by one name only, so it is given the real one.
func targetsOf(path string) []string {
	parent := existingFolder(filepath.Dir(path))
	if resolved, err := filepath.EvalSymlinks(parent); err == nil {
		path = filepath.Join(resolved, strings.TrimPrefix(path, parent))
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil && resolved != path {
		return []string{path, resolved}
	}
	return []string{path}
}

func foldersOf(target string) []string {
	dirs := []string{existingFolder(filepath.Dir(target))}
	if info, err := os.Lstat(target); err == nil && info.IsDir() {
		dirs = append(dirs, target)
	}
	return dirs
}

func existingFolder(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			break
		}
	}
	return path
}

// acquire adds the watch even if it has users, since the folder may be a new one.
func (f *files) acquire(dir string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch err := f.inotify.Add(dir); {
	case errors.Is(err, syscall.ENOSPC):
		return errors.New("out of inotify watches: raise fs.inotify.max_user_watches")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	f.users[dir]++
	return nil
}

func (f *files) drop(dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users[dir]--; f.users[dir] == 0 {
		delete(f.users, dir)
		_ = f.inotify.Remove(dir) // it went with the folder, if that is gone
	}
}
