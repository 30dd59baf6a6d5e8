package kubetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// startTimeout allows for a machine that is busy compiling.
const startTimeout = 3 * time.Minute

var errExited = errors.New("it exited")

type process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
}

type probe func(ctx context.Context) bool

// spawn starts a program that cannot outlive the test binary.
func spawn(logPath, program string, args ...string) (*process, error) {
	log, err := os.Create(logPath) //nolint:gosec // in our own temporary folder
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	command := exec.CommandContext(context.Background(), program, args...) //nolint:gosec // the tester names it
	p := &process{command: command, log: logPath, exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr = log, log
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The signal comes when the starting thread ends.
		runtime.LockOSThread()
		defer close(p.exited)
		started <- p.command.Start()
		_ = p.command.Wait() // it ends by being killed
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) await(ctx context.Context, ready probe) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !ready(ctx) {
		select {
		case <-p.exited:
			return p.failure(errExited)
		case <-ctx.Done():
			return p.failure(ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

func (p *process) failure(cause error) error {
	log, _ := os.ReadFile(p.log) // the cause is worth having without it
	return fmt.Errorf("start %s: %w; its log ends:\n%s", p.command.Path, cause, log[max(0, len(log)-3000):])
}

func (p *process) kill() {
	if p != nil {
		_ = p.command.Process.Kill() // it may be gone already
		<-p.exited
	}
}

// freePort stays below the ports that the kernel gives to outgoing connections,
// so that the port is still free when a server restarts.
func freePort() (port int) {
	for range 100 {
		port = 12000 + rand.N(18000) //nolint:gosec // only avoids collisions
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil && listener.Close() == nil {
			break
		}
	}
	return port
}

func loopbackURL(scheme string, port int) string {
	return fmt.Sprintf("%s://127.0.0.1:%d", scheme, port)
}
