package initsys

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// daemonOf starts a process with the environment that OpenRC gives a service's.
func daemonOf(t *testing.T, service string) *os.Process {
	t.Helper()
	cmd := exec.Command("sh", "-c", "echo; read line")
	cmd.Env = []string{"RC_SVCNAME=" + service}
	_, err := cmd.StdinPipe()
	ok(t, err)
	output, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	_, err = bufio.NewReader(output).ReadByte()
	ok(t, err)
	return cmd.Process
}

func TestChangesToAnOpenRCServiceWakeItsReaders(t *testing.T) {
	markStarted := func(dir string, _ *os.Process) error { // OpenRC links to the service's script
		return os.Symlink(filepath.Join(dir, "script"), filepath.Join(dir, "started/a"))
	}
	for name, change := range map[string]func(dir string, daemon *os.Process) error{
		"start": markStarted,
		"stop":  func(dir string, _ *os.Process) error { return os.Remove(filepath.Join(dir, "started/a")) },
		"crash": func(_ string, daemon *os.Process) error { return daemon.Kill() },
		"respawn": func(dir string, _ *os.Process) error {
			return os.WriteFile(filepath.Join(dir, "options/a/child_pid"), nil, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, daemon := t.TempDir(), daemonOf(t, "a")
			ok(t, os.MkdirAll(filepath.Join(dir, "options/a"), 0o700))
			ok(t, os.MkdirAll(filepath.Join(dir, "started"), 0o700))
			ok(t, os.WriteFile(filepath.Join(dir, "script"), nil, 0o700))
			if name != "start" {
				ok(t, markStarted(dir, nil))
			}
			ok(t, os.WriteFile(filepath.Join(dir, "options/a/child_pid"), []byte(strconv.Itoa(daemon.Pid)), 0o600))
			o, err := newOpenRC(dir, hclog.NewNullLogger())
			ok(t, err)
			defer o.close()
			woken, wake := context.WithCancel(t.Context())
			set := reads.NewSet(wake)
			defer set.Close()
			ok(t, o.note(reads.With(t.Context(), set), "a"))
			ok(t, woken.Err())
			ok(t, change(dir, daemon))
			<-woken.Done()
		})
	}
}

func TestOnlyTheServicesOwnLeftoverIsEnded(t *testing.T) {
	own, other := daemonOf(t, "a"), daemonOf(t, "ab")
	ok(t, endLeftover(t.Context(), own.Pid, "a"))
	ok(t, endLeftover(t.Context(), other.Pid, "a"))
	if alive(own.Pid) || !alive(other.Pid) {
		t.Errorf("own alive: %v, other alive: %v", alive(own.Pid), alive(other.Pid))
	}
}

func TestAFailedCommandIsQuotedAndInheritsNothing(t *testing.T) {
	t.Setenv("RC_SVCNAME", "keelson")
	result, err := execute(t.Context(), "sh", "-c", `echo " * Starting $RC_SVCNAME"; echo " * ERROR: no" >&2; exit 32`)
	ok(t, err)
	if state, _ := stateOf(result.code); state != crashed || result.output != "Starting; ERROR: no" {
		t.Errorf("got %+v", result)
	}
}

func TestOnlyALiveHostLeavesAHeartbeat(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "")
	notifier := Notifier{Heartbeat: filepath.Join(t.TempDir(), "heartbeat")}
	for _, alive := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		notifier.Watchdog(ctx, func(context.Context) bool { cancel(); return alive })
		if exists(notifier.Heartbeat) != alive {
			t.Errorf("alive: %t, and the heartbeat disagrees", alive)
		}
	}
}
