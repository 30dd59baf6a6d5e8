package kubeconfig

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

// blindInterval is how often the files are read while they cannot be watched,
// as when the system is out of inotify instances.
const blindInterval = 2 * time.Second

// Follow calls update with the file's content before it returns, and again
// whenever that may have changed. The file need not exist yet. No call comes
// after stop has returned.
func Follow(path string, update func(Content)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	f := &follower{path: path, update: update}
	f.refresh()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for f.awaitChange(ctx) {
			f.refresh()
		}
		if f.watcher != nil {
			_ = f.watcher.Close() // nothing was written
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

type follower struct {
	path    string
	update  func(Content)
	watcher *fsnotify.Watcher
	files   []string
	blind   bool
}

// refresh reads until the files that it read are the ones watched beforehand.
func (f *follower) refresh() {
	for {
		f.blind = f.watch() != nil
		content := load(f.path)
		files := withTargets(content.files)
		if slices.Equal(files, f.files) {
			f.update(content)
			return
		}
		f.files = files
	}
}

// withTargets adds where links lead: the kubelet's certificate is one.
func withTargets(files []string) []string {
	all := slices.Clone(files)
	for _, file := range files {
		if target, err := filepath.EvalSymlinks(file); err == nil {
			all = append(all, target)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (f *follower) watch() (err error) {
	if f.watcher == nil {
		if f.watcher, err = fsnotify.NewWatcher(); err != nil {
			return err
		}
	}
	for _, file := range f.files {
		// A deeper folder may appear just before its parent is watched.
		for watched := ""; watched != nearestFolder(file); {
			watched = nearestFolder(file)
			if err := f.watcher.Add(watched); err != nil {
				return err
			}
		}
	}
	return nil
}

func nearestFolder(path string) string {
	for {
		path = filepath.Dir(path)
		if _, err := os.Stat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
	}
}

func (f *follower) awaitChange(ctx context.Context) bool {
	if f.blind {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(blindInterval):
			return true
		}
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-f.watcher.Errors:
			return true
		case event := <-f.watcher.Events:
			changed := filepath.Clean(event.Name) + "/"
			if slices.ContainsFunc(f.files, func(file string) bool { return strings.HasPrefix(file+"/", changed) }) {
				return true
			}
		}
	}
}
