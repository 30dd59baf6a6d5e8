package initsys

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/scheduler/reads"
)

// leftoverGrace is as long as the services' own scripts wait after SIGTERM.
const leftoverGrace = 20 * time.Second

// alive is false for a zombie too.
func alive(pid int) bool {
	stat := readValue(fmt.Sprintf("/proc/%d/stat", pid))
	state := strings.TrimSpace(stat[strings.LastIndexByte(stat, ')')+1:])
	return state != "" && state[0] != 'Z' && state[0] != 'X'
}

// noteExit wakes the context's reads when a process that still runs exits.
func noteExit(ctx context.Context, pid int) error {
	return reads.Note(ctx, func(wake func()) (func(), error) {
		if !alive(pid) {
			return func() {}, nil
		}
		return onExit(pid, wake)
	})
}

func onExit(pid int, wake func()) (release func(), err error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOSYS) {
		// It is gone already, or Linux is older than 5.3 and periodic Checks must do.
		return func() {}, nil
	} else if err != nil {
		return nil, fmt.Errorf("watch process %d: %w", pid, err)
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on an open descriptor
	file := os.NewFile(uintptr(fd), "pidfd")
	release = func() { _ = file.Close() }
	raw, err := file.SyscallConn()
	if err != nil {
		release()
		return nil, err
	}
	go func() {
		if raw.Read(hasExited) == nil {
			wake()
		}
	}()
	return release, nil
}

func hasExited(pidfd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// belongsTo identifies a process by its environment and its cgroups, as /proc has
// them. From 0.62 OpenRC leaves RC_SVCNAME to the supervisor alone, so Keelson's
// scripts set a variable of their own, and other services go by their cgroup.
func belongsTo(service, environ, cgroups string) bool {
	return slices.ContainsFunc(strings.Split(environ, "\x00"), func(variable string) bool {
		return variable == "RC_SVCNAME="+service || variable == "OPENRC_SERVICE="+service
	}) || slices.ContainsFunc(strings.Fields(cgroups), func(cgroup string) bool {
		return cgroup == "0::/openrc."+service || strings.HasSuffix(cgroup, ":name=openrc:/"+service)
	})
}

// endLeftover ends a process if OpenRC started it for this service. The number
// in an old file may be anyone's by now.
func endLeftover(ctx context.Context, pid int, service string) error {
	if !alive(pid) {
		return nil
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	proc := fmt.Sprint("/proc/", pid)
	if !belongsTo(service, readValue(proc+"/environ"), readValue(proc+"/cgroup")) {
		return nil
	}
	_ = process.Signal(unix.SIGTERM) // the loop sees what came of it
	kill := time.After(leftoverGrace)
	for alive(pid) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("its leftover process %d has not ended: %w", pid, context.Cause(ctx))
		case <-kill:
			_ = process.Kill()
		case <-time.After(settleWait):
		}
	}
	return nil
}
