package initsys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fsnotify/fsnotify"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/scheduler/reads"
)

// openrc learns of changes from OpenRC's state folder, which has a link per
// service in a folder per state, and from the exit of a service's processes.
type openrc struct {
	stateDir string
	log      hclog.Logger
	watcher  *fsnotify.Watcher
	changes  reads.Topics[string]
}

func newOpenRC(stateDir string, log hclog.Logger) (*openrc, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", stateDir, err)
	}
	o := &openrc{stateDir: stateDir, log: log, watcher: watcher}
	go o.follow()
	return o, nil
}

func (o *openrc) close() { _ = o.watcher.Close() }

func (o *openrc) follow() {
	for {
		select {
		case event, open := <-o.watcher.Events:
			if !open {
				return
			}
			dir, file := filepath.Split(event.Name)
			o.changes.ChangedWhere(func(service string) bool {
				return file == service || filepath.Clean(dir) == o.valuesDir(service)
			})
		case <-o.watcher.Errors:
			o.changes.ChangedWhere(func(string) bool { return true })
		}
	}
}

func (o *openrc) note(ctx context.Context, service string) error {
	if reads.From(ctx) == nil {
		return nil
	}
	o.changes.Note(ctx, service)
	dirs := []string{o.valuesDir(service)}
	for _, state := range []string{started, starting, stopping, inactive, "options"} {
		dirs = append(dirs, filepath.Join(o.stateDir, state))
	}
	// The service's own folder comes last: "options" tells when it appears.
	for i := len(dirs) - 1; i >= 0; i-- {
		if err := o.watcher.Add(dirs[i]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("watch %s: %w", dirs[i], err)
		}
	}
	return errors.Join(noteExit(ctx, o.recordedPID(service)), noteExit(ctx, o.daemon(service)))
}

func (o *openrc) valuesDir(service string) string {
	return filepath.Join(o.stateDir, "options", service)
}

// daemon returns the process that supervise-daemon last started, or 0.
func (o *openrc) daemon(service string) int {
	return readPID(filepath.Join(o.valuesDir(service), "child_pid"))
}

// recordedPID returns the supervisor, or a daemon that has none, or 0.
func (o *openrc) recordedPID(service string) int {
	return readPID(readValue(filepath.Join(o.valuesDir(service), "pidfile")))
}

// locked reports whether a process is starting or stopping the service. One that
// was killed leaves the state behind, but not the lock.
func (o *openrc) locked(service string) bool {
	file, err := os.Open(filepath.Join(o.stateDir, "exclusive", service))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

// readValue is empty for a value that OpenRC has not set.
func readValue(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func readPID(path string) int {
	pid, err := strconv.Atoi(readValue(path))
	if err != nil || pid <= 1 {
		return 0
	}
	return pid
}
