package initsys

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/watch"
)

// openrc learns of changes from OpenRC's state folder, which has a link per
// service in a folder per state, and from the exit of a service's processes.
type openrc struct {
	stateDir string
	log      hclog.Logger
	watcher  *watch.Watcher
}

func newOpenRC(stateDir string, log hclog.Logger) (*openrc, error) {
	watcher, err := watch.New("/")
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", stateDir, err)
	}
	return &openrc{stateDir: stateDir, log: log, watcher: watcher}, nil
}

func (o *openrc) close() { _ = o.watcher.Close() }

// note subscribes the context's reads to the service's state.
func (o *openrc) note(ctx context.Context, service string) error {
	if reads.From(ctx) == nil {
		return nil
	}
	paths := []string{o.valuesDir(service)}
	for _, state := range []string{started, starting, stopping, inactive} {
		paths = append(paths, filepath.Join(o.stateDir, state, service))
	}
	if err := o.watcher.Paths(ctx, paths...); err != nil {
		return err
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
