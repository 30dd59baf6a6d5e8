package logs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxTail is how much is taken from the end of another program's log.
	MaxTail = 512 << 10
	// tailLines is a little more than fits in MaxTail.
	tailLines = "5000"
	// startsKept is how many of a container's logs are listed: the current run's and the previous one's.
	startsKept = 2
	maxPodLogs = 32

	// CrashFile is where the OpenRC service sends what the host prints as it dies.
	CrashFile = "/var/log/keelson-crash.log"
	// PodsDir is where the kubelet keeps containers' logs.
	PodsDir = "/var/log/pods"
)

// A static pod's UID is a hash, and any other pod's has dashes.
var staticPod = regexp.MustCompile(`_[0-9a-f]{32}$`)

func underSystemd(root string) bool {
	_, err := os.Stat(filepath.Join(root, "/run/systemd/system"))
	return err == nil
}

// tail cuts at the start of a line, since half a secret would not be recognised.
func tail(text []byte) []byte {
	if len(text) > MaxTail {
		_, text, _ = bytes.Cut(text[len(text)-MaxTail-1:], []byte("\n"))
	}
	return text
}

// tailWriter keeps little more than the tail of what is written.
type tailWriter struct{ text []byte }

func (w *tailWriter) Write(data []byte) (int, error) {
	if w.text = append(w.text, data...); len(w.text) > 2*MaxTail {
		w.text = slices.Clone(w.text[len(w.text)-MaxTail-1:])
	}
	return len(data), nil
}

// Tail returns the end of the files, taken as one. Those that are absent are left out.
func Tail(paths ...string) ([]byte, error) {
	var w tailWriter
	var failures error
	for _, path := range paths {
		if err := copyEnd(&w, path); !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return tail(w.text), failures
}

func copyEnd(w io.Writer, path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a pipe would wait for a writer
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	if err == nil {
		_, err = io.Copy(w, io.NewSectionReader(file, max(0, info.Size()-MaxTail-1), min(info.Size(), MaxTail+1)))
	}
	return err
}

// Service returns the end of the log of one of the init system's services.
func Service(ctx context.Context, root, name string) ([]byte, error) {
	if !underSystemd(root) {
		path := filepath.Join(root, "/var/log", filepath.Base(name)+".log")
		return Tail(rotatedName(path), path)
	}
	var w tailWriter
	journal := exec.CommandContext(ctx, "journalctl", "--unit="+name, "--output=short-iso-precise", "--quiet",
		"--no-pager", "--lines="+tailLines)
	journal.Stdout, journal.Stderr = &w, &w
	if err := journal.Run(); err != nil {
		return tail(w.text), fmt.Errorf("read the journal: %w", err)
	}
	return tail(w.text), nil
}

// Kernel returns the end of this boot's kernel log.
func Kernel(ctx context.Context, root string) ([]byte, error) {
	// Not an os.File, which would wait for the next record.
	kmsg, err := unix.Open(filepath.Join(root, "/dev/kmsg"), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/kmsg: %w", err)
	}
	defer func() { _ = unix.Close(kmsg) }() // it was only read
	var w tailWriter
	for record := make([]byte, 16<<10); ctx.Err() == nil; {
		switch n, err := unix.Read(kmsg, record); {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // EPIPE: records were overwritten meanwhile
		case errors.Is(err, unix.EAGAIN), n == 0:
			return tail(w.text), nil
		case err != nil:
			return tail(w.text), fmt.Errorf("read /dev/kmsg: %w", err)
		default:
			_, _ = w.Write(record[:n]) // it cannot fail
		}
	}
	return tail(w.text), ctx.Err()
}

// StaticPods lists the latest logs of the static pods, which are the node's own
// and no workload's. The names are relative to [PodsDir], and the newest is first.
func StaticPods(root string) []string {
	dir := os.DirFS(filepath.Join(root, PodsDir))
	all, _ := fs.Glob(dir, "*/*/*.log") // the pattern is well formed
	var files []string
	written := map[string]time.Time{}
	for _, file := range all {
		if !staticPod.MatchString(filepath.Dir(filepath.Dir(file))) {
			continue
		}
		if info, err := fs.Stat(dir, file); err == nil {
			files, written[file] = append(files, file), info.ModTime()
		}
	}
	slices.SortStableFunc(files, func(a, b string) int { return written[b].Compare(written[a]) })
	starts := map[string]int{}
	files = slices.DeleteFunc(files, func(file string) bool {
		starts[filepath.Dir(file)]++
		return starts[filepath.Dir(file)] > startsKept
	})
	return files[:min(len(files), maxPodLogs)]
}
