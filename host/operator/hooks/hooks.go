// Package hooks runs the board's programs that "keelson restart" calls while the engine is down.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk/private/textfile"
)

const (
	// Dir contains the hooks.
	Dir = "/etc/keelson/hooks.d"
	// DefaultTimeout is for each hook.
	DefaultTimeout = time.Minute

	maxOutput = 16 << 10
	// outputDelay is how long to wait for a child that has kept the hook's output open.
	outputDelay = time.Second
)

// Hook is an executable's path.
type Hook string

// List returns a folder's hooks in the order of their names, and the names of
// other files in it. It refuses a hook that anyone but root could replace.
func List(dir string) (hooks []Hook, others []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for _, entry := range entries {
		if textfile.Leftover(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil {
			return nil, nil, fmt.Errorf("hook %s cannot be read: %w", entry.Name(), err)
		}
		if !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			others = append(others, entry.Name())
			continue
		}
		if err := plugins.OnlyRootWrites(path); err != nil && os.Geteuid() == 0 {
			return nil, nil, fmt.Errorf("hook %s is refused because it would run as root and %w", entry.Name(), err)
		}
		hooks = append(hooks, Hook(path))
	}
	return hooks, others, nil
}

// Name is the hook's file name.
func (h Hook) Name() string { return filepath.Base(string(h)) }

// Run returns the start of what the hook printed. At the limit it is killed, with its children.
func (h Hook) Run(ctx context.Context, limit time.Duration) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var printed head
	command := exec.CommandContext(ctx, string(h))
	// The host's own environment may contain secrets of the config.
	command.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = "/", &printed, &printed, outputDelay
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	switch err = command.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("hook %s was killed after %s: --hook-timeout gives it longer", h.Name(), limit)
	case errors.Is(err, syscall.ENOEXEC) || errors.Is(err, fs.ErrNotExist):
		const advice = "a script needs a first line such as #!/bin/sh, and Unix line ends"
		err = fmt.Errorf("hook %s cannot be run: %s (%w)", h.Name(), advice, err)
	default:
		err = fmt.Errorf("hook %s failed: %w", h.Name(), err)
	}
	return string(printed), err
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	*h = append(*h, data[:min(len(data), maxOutput-len(*h))]...)
	return len(data), nil
}
