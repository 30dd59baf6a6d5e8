package machine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrNotRunning means that a node is off, or between two boots.
var ErrNotRunning = errors.New("is not running")

// Command is a program that runs inside a node.
type Command interface {
	Signal(os.Signal) error
	Wait() error
}

type localCommand struct{ *exec.Cmd }

func (c localCommand) Signal(s os.Signal) error { return c.Process.Signal(s) }

// Start starts command inside the node, with this process's standard streams
// and with env added to the node's environment. It moves the calling process
// between cgroups meanwhile, so calls must not overlap.
func (n Node) Start(command, env []string) (Command, error) {
	if len(command) == 0 || strings.Contains(command[0], "=") {
		return nil, errors.New("give a program to run; to set a variable, begin with env NAME=VALUE")
	}
	if n.Emulator != nil {
		return n.startInGuest(command, env)
	}
	init := n.power().Init
	pidfd, err := init.open()
	if err != nil {
		return nil, fmt.Errorf("%s %w", n.Name, ErrNotRunning)
	}
	defer func() { _ = pidfd.Close() }()
	// env(1) searches the node's PATH, and exits as a shell would if it finds nothing.
	cmd := &exec.Cmd{
		Path: "/usr/bin/env", Args: append([]string{"env", "--"}, command...), Env: append(nodeEnvironment(), env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	err = withinCgroupsOf(init, func() error {
		return onOwnThread(func() error { return inOrder(func() error { return enter(pidfd) }, confine, cmd.Start) })
	})
	if err != nil {
		return nil, fmt.Errorf("enter %s: %w", n.Name, err)
	}
	return localCommand{cmd}, nil
}

func enter(pidfd *os.File) error {
	const all = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o022)
	return os.NewSyscallError("setns", unix.Setns(int(pidfd.Fd()), all))
}

// withinCgroupsOf runs start with this process in p's cgroups, so that what
// it starts is born there.
func withinCgroupsOf(p process, start func() error) error {
	home, homeErr := memberships("/proc/self/cgroup")
	away, awayErr := memberships(p.path("cgroup"))
	if err := errors.Join(homeErr, awayErr); err != nil {
		return err
	}
	return errors.Join(inOrder(func() error { return join(away) }, start), join(home))
}

func join(cgroups []membership) error {
	for _, m := range cgroups {
		if err := moveTo(m.dir(), os.Getpid()); err != nil {
			return err
		}
	}
	return nil
}
