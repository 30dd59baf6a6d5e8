package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/retry"
)

const pollInterval = 10 * time.Millisecond

// process identifies a process or thread even after its number has been reused.
type process struct {
	PID   int    `json:"pid"`
	Birth string `json:"birth"`
}

func identify(pid int) process { return process{PID: pid, Birth: birthOf(pid)} }

func (p process) alive() bool { return p.Birth != "" && birthOf(p.PID) == p.Birth }

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p.PID, name) }

// open returns a descriptor that can only ever refer to this process.
func (p process) open() (*os.File, error) {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	if !p.alive() {
		return nil, errors.Join(unix.ESRCH, file.Close())
	}
	return file, nil
}

// birthOf returns this machine's boot and the process's start time, or "" if it has ended.
func birthOf(pid int) string {
	const stateField, startField = 0, 19 // counted from the end of the command's name
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if statErr != nil || bootErr != nil || len(fields) <= startField || fields[stateField] == "Z" {
		return ""
	}
	return strings.TrimSpace(string(boot)) + "/" + fields[startField]
}

// onOwnThread runs work on a thread that ends with it, so that work may change
// the thread's namespaces and capabilities. Its children inherit them.
func onOwnThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends, and /proc/self would show its changes.
			defer runtime.UnlockOSThread()
			result <- onOwnThread(work)
			return
		}
		result <- work()
	}()
	return <-result
}

// confine takes away, permanently, the capabilities that reach the shared clock,
// kernel and hardware.
func confine() error {
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_WAKE_ALARM} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return nil
}

// await polls attempt until it succeeds. On giving up, it returns the last error.
func await(ctx context.Context, limit time.Duration, attempt func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if err := attempt(); err == nil || retry.Sleep(ctx, pollInterval) != nil {
			return err
		}
	}
}
