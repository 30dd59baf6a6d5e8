package kubeconfig

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/watch"
)

// pollInterval is how often the files are read while they cannot be watched,
// as when the system is out of inotify instances.
const pollInterval = 2 * time.Second

// Follow calls update with the file's content before it returns, and again
// whenever that may have changed. The file need not exist yet. No call comes
// after stop has returned.
func Follow(path string, update func(Content)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	f := &follower{path: path, update: update}
	changed := f.refresh(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for <-changed; ctx.Err() == nil; <-changed {
			changed = f.refresh(ctx)
		}
	}()
	return func() {
		cancel()
		<-done
		f.watched.Close()
		if f.watcher != nil {
			_ = f.watcher.Close() // nothing was written
		}
	}
}

type follower struct {
	path    string
	update  func(Content)
	watcher *watch.Watcher
	watched *reads.Set
	// files are the kubeconfig and those that it named when it was last read.
	files []string
}

// refresh reads until the files that it read are the ones watched beforehand.
// Its result closes when they should be read again, or ctx ends.
func (f *follower) refresh(ctx context.Context) <-chan struct{} {
	changed, wake := context.WithCancel(ctx)
	for {
		err := f.watch(ctx, wake)
		content := load(f.path)
		if slices.Sort(content.files); !slices.Equal(content.files, f.files) {
			f.files = content.files
			continue
		}
		if err != nil {
			time.AfterFunc(pollInterval, wake)
		}
		f.update(content)
		return changed.Done()
	}
}

func (f *follower) watch(ctx context.Context, wake func()) (err error) {
	if f.watcher == nil {
		if f.watcher, err = watch.New("/"); err != nil {
			return err
		}
	}
	defer f.watched.Close()
	f.watched = reads.NewSet(wake)
	return f.watcher.Paths(reads.With(ctx, f.watched), f.files...)
}
