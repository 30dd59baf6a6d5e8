package machine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/sdk/private/retry"
)

// Commands reach a QEMU node by SSH over a serial port, so a pulled cable does not stop
// them. The supervisor keeps one connection for all, since a handshake is slow to emulate.
const (
	keyFile    = "key"
	execSocket = "exec.sock"
	// reconnectDelay lets the guest see that the last connection has ended.
	reconnectDelay = 2 * time.Second
)

// KeyFile is the SSH key of both ends, since nobody else can reach the port. The public half is in KeyFile.pub.
func (n Node) KeyFile() string { return n.path(keyFile) }

// MakeKey makes the key if there is none.
func (n Node) MakeKey(ctx context.Context) error {
	if info, err := os.Stat(n.KeyFile() + ".pub"); err == nil && info.Size() > 0 { // which is written last
		return nil
	}
	if err := ignoreMissing(os.Remove(n.KeyFile())); err != nil {
		return err
	}
	return run.Quiet(exec.CommandContext(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "",
		"-C", n.Name, "-f", n.KeyFile()))
}

// execPort is where QEMU offers the serial port, on the loopback of the bridge's namespace.
func (n Node) execPort() string { return strconv.Itoa(2200 + int(n.Address.As4()[3])) }

// ssh runs in the node's folder, since a socket's full path may be too long.
func (n Node) ssh(ctx context.Context, args ...string) *exec.Cmd {
	common := []string{"-F", "none", "-S", execSocket, "-l", "root", "-o", "BatchMode=yes", "-o", "LogLevel=QUIET"}
	cmd := exec.CommandContext(ctx, "ssh", append(common, args...)...)
	cmd.Dir = n.Dir
	return cmd
}

// session runs a script over the supervisor's connection, and never makes its own.
func (n Node) session(ctx context.Context, script string, options ...string) *exec.Cmd {
	return n.ssh(ctx, slices.Concat(options, []string{"-e", "none", "-o", "ProxyCommand=false", n.Name, script})...)
}

// keepConnected must run on the supervisor's own thread.
func (n Node) keepConnected(ctx context.Context) error {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: reconnectDelay}
	for backoff.Wait(ctx) == nil {
		master := n.ssh(ctx, "-M", "-N", "-i", keyFile, "-p", n.execPort(),
			"-o", "IdentityAgent=none", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null",
			"-o", "KexAlgorithms=curve25519-sha256", "127.0.0.1")
		master.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := master.Start(); err != nil && ctx.Err() == nil {
			return err
		}
		_ = master.Wait() // QEMU is not listening yet, or the guest is going down
		if err := n.removeExecSocket(); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) removeExecSocket() error { return ignoreMissing(os.Remove(n.path(execSocket))) }

func (n Node) guestAnswers() error {
	if _, err := os.Stat(n.path(execSocket)); err != nil || !n.power().Init.alive() {
		return errors.New("its service keelson-lab is not answering")
	}
	return nil
}

// AwaitGuest waits until a QEMU node that has power can run commands.
func (n Node) AwaitGuest(ctx context.Context) error {
	if err := await(ctx, emulatedBootLimit, n.guestAnswers); err != nil {
		return fmt.Errorf("%s has power, but %w; see %s", n.Name, err, n.ConsoleLog())
	}
	return nil
}

// guestCommand is a program in a QEMU node.
type guestCommand struct {
	*exec.Cmd
	node Node
	// pidFile contains the ID of the session's process group, in the guest.
	pidFile string
}

func (n Node) startInGuest(command, env []string) (Command, error) {
	if n.guestAnswers() != nil {
		return nil, fmt.Errorf("%s %w", n.Name, ErrNotRunning)
	}
	terminal := "-T"
	if term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) {
		terminal = "-t"
	}
	c := guestCommand{node: n, pidFile: "/run/lab/exec-" + rand.Text()}
	c.Cmd = n.session(context.Background(), guestScript(c.pidFile, command, env), terminal)
	c.Stdin, c.Stdout, c.Stderr = os.Stdin, os.Stdout, os.Stderr
	return c, c.Start()
}

// guestScript keeps the shell as the command's parent, since ssh has no exit code for a signal.
// The shell's own remark about the signal is not the command's output.
func guestScript(pidFile string, command, env []string) string {
	words := slices.Concat([]string{"env", "-i", "--", nodePath}, env, command)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return fmt.Sprintf(`exec 3>&2 2>/dev/null; trap : HUP INT QUIT TERM; cd /; echo $$ >%[1]s; `+
		`(exec %[2]s 2>&3 3>&-); code=$?; rm -f %[1]s; exit $code`,
		pidFile, strings.Join(words, " "))
}

// Signal passes a signal on, which ssh itself would not. If it cannot, it ends the session.
func (c guestCommand) Signal(s os.Signal) error {
	if number, ok := s.(syscall.Signal); ok {
		kill := c.node.session(context.Background(), fmt.Sprintf("kill -%d -- -$(<%s)", number, c.pidFile), "-T")
		if kill.Run() == nil {
			return nil
		}
	}
	return c.Process.Signal(s)
}
