package plugins

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/wire"
)

// drainWait bounds the wait for a dead plugin's output, whose pipes a
// descendant that left the process group may keep open.
const drainWait = time.Second

// child is a process, and the group that it leads.
type child struct {
	cmd *exec.Cmd
	// firstLine gets the first line of standard output, if there is one.
	firstLine chan string
	// gone is closed when the group is killed and its output has been read.
	gone chan struct{}

	mu     sync.Mutex
	reaped bool
}

type pipe struct{ read, write *os.File }

// closeAll closes pipe ends, which have nothing to flush and may be nil.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func startChild(path string, environment []string, out *output) (*child, error) {
	var (
		stdout, stderr, lifeline pipe
		err                      error
	)
	for _, p := range []*pipe{&stdout, &stderr, &lifeline} {
		if err == nil {
			p.read, p.write, err = os.Pipe()
		}
	}
	defer func() { closeAll(stdout.write, stderr.write, lifeline.read) }()
	c := &child{firstLine: make(chan string, 1), gone: make(chan struct{}), cmd: &exec.Cmd{
		Path: path, Args: []string{path}, Dir: "/", Env: append(environment, wire.LifelineKey+"=3"),
		Stdout: stdout.write, Stderr: stderr.write, ExtraFiles: []*os.File{lifeline.read},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}}
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		closeAll(stdout.read, stderr.read, lifeline.write)
		return nil, err
	}
	if err := errors.Join(killOnHangUp(lifeline.read, c.pid()), exposeToOOMKiller(c.pid())); err != nil {
		out.log.Debug("a safeguard is missing", "error", err)
	}
	go func() {
		defer close(c.gone)
		defer closeAll(stdout.read, stderr.read, lifeline.write)
		c.readOutput(stdout.read, stderr.read, out)
	}()
	return c, nil
}

// killOnHangUp has the kernel kill a group when the lifeline's other end
// closes. Unlike the plugin's own watch, that works on a frozen process and in
// any language; unlike Pdeathsig, it reaches the children.
func killOnHangUp(lifeline *os.File, group int) error {
	fd := lifeline.Fd()
	_, owner := unix.FcntlInt(fd, unix.F_SETOWN, -group)
	_, signal := unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGKILL))
	_, enable := unix.FcntlInt(fd, unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(owner, signal, enable)
}

// exposeToOOMKiller undoes the protection that a plugin inherits from the host.
func exposeToOOMKiller(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("0"), 0)
}

// readOutput reads the process's output until it has exited.
func (c *child) readOutput(stdout, stderr *os.File, out *output) {
	var reading sync.WaitGroup
	reading.Go(func() { out.consume(stderr) })
	reading.Go(func() {
		buffered := bufio.NewReader(stdout)
		if line, _ := buffered.ReadSlice('\n'); len(line) > 0 {
			c.firstLine <- string(line)
		}
		out.consume(buffered)
	})
	c.reap()
	for _, file := range []*os.File{stdout, stderr} {
		_ = file.SetReadDeadline(time.Now().Add(drainWait)) // a pipe takes deadlines
	}
	reading.Wait()
}

// reap kills the group while its leader is still a zombie, so that the group's
// number cannot have passed to another.
func (c *child) reap() {
	for errors.Is(unix.Waitid(unix.P_PID, c.pid(), new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	c.kill()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reaped = true
	_ = c.cmd.Wait() // ProcessState has the outcome
}

func (c *child) pid() int { return c.cmd.Process.Pid }

func (c *child) kill() { c.signal(syscall.SIGKILL) }

// terminate asks the group to exit, and waits a while for that.
func (c *child) terminate(timeout time.Duration) {
	c.signal(syscall.SIGTERM)
	select {
	case <-c.gone:
	case <-time.After(timeout):
	}
}

func (c *child) signal(signal syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reaped {
		_ = syscall.Kill(-c.pid(), signal) // it fails only if there is no one to signal
	}
}
