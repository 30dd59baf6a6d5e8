//go:build e2e

package scenario

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/image/test/rig"
)

// Server is a program of the workstation that serves both the test and the lab's nodes, on one TCP port.
type Server struct {
	// Local is where the program must listen, and where the test reaches it: a port of the loopback.
	Local string
	// InLab is where nodes reach it: the same port of the bridge's address.
	InLab string

	log  string
	stop func()
}

// NewServer chooses a server's addresses, so that configs can name them before it or any node has started.
// It lasts until t ends.
func NewServer(t *testing.T, lab rig.Lab) *Server {
	t.Helper()
	free, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Must(t, err)
	local := netip.MustParseAddrPort(free.Addr().String())
	Must(t, free.Close())
	s := &Server{
		Local: local.String(), InLab: netip.AddrPortFrom(machine.Gateway().Addr(), local.Port()).String(),
		log: filepath.Join(t.TempDir(), "log"), stop: func() {},
	}
	go lab.Expose(t.Context(), local)
	t.Cleanup(func() {
		if s.Stop(); t.Failed() {
			t.Logf("the server at %s ends with:\n%s", s.InLab, run.Tail(s.Log()))
		}
	})
	return s
}

// Start runs the program, in place of any before it, and returns once it accepts connections.
func (s *Server) Start(t *testing.T, program string, args ...string) {
	t.Helper()
	s.Stop()
	path, err := exec.LookPath(program)
	if err != nil {
		testenv.Skip(t, "this scenario needs %s: run `sudo image/scripts/deps`", program)
	}
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Must(t, err)
	defer func() { _ = log.Close() }()
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(s.log), log, log
	// An interrupted test runs no cleanup, but the terminal's signal reaches the program too.
	Must(t, cmd.Start())
	running, ended := context.WithCancel(context.Background())
	go func() { _ = cmd.Wait(); ended() }()
	s.stop = func() { _ = cmd.Process.Signal(syscall.SIGKILL); <-running.Done() }
	Eventually(t, program+" to listen on "+s.Local, func(ctx context.Context) error {
		if running.Err() != nil {
			t.Fatalf("%s has ended:\n%s", program, run.Tail(s.Log()))
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp4", s.Local)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Stop kills the program. Until the next Start, connections are reset.
func (s *Server) Stop() { s.stop() }

// Log returns all that the programs have printed.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.log) // there is none before the first start
	return string(text)
}
