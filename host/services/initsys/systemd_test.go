package initsys

import (
	"context"
	"net"
	"path/filepath"
	"testing"

	"github.com/coreos/go-systemd/v22/dbus"

	"keelson.dev/keelson/sdk"
)

func TestUnitStatus(t *testing.T) {
	for unit, want := range map[dbus.UnitStatus]sdk.ServiceStatus{
		{LoadState: "loaded", ActiveState: "active", SubState: "running"}:          {Running: true, State: "active"},
		{LoadState: "loaded", ActiveState: "reloading"}:                            {Running: true, State: "reloading"},
		{LoadState: "loaded", ActiveState: "activating", SubState: "auto-restart"}: {State: "auto-restart"},
		{LoadState: "loaded", ActiveState: "failed"}:                               {State: "failed"},
		{LoadState: "masked", ActiveState: "inactive"}:                             {State: "masked"},
	} {
		if got := unitStatus(unit); got != want {
			t.Errorf("%+v: got %+v, want %+v", unit, got, want)
		}
	}
}

func TestAFailedJobIsExplained(t *testing.T) {
	for _, test := range []struct {
		result, cause string
		status        int32
		want          string
	}{
		{"failed", "exit-code", 1, "it exited with status 1"},
		{"failed", "exit-code", 203, "its program is missing or cannot be run"},
		{"failed", "signal", 9, "it died of signal 9 (killed)"},
		{"failed", "timeout", 15, "it took longer than its unit allows"},
		{"failed", "resources", 0, `it failed with result "resources"`},
		{"dependency", "exit-code", 1, "a unit that it needs failed"},
		{"failed", "success", 0, `its job ended as "failed"`},
	} {
		got := explainJob(test.result, map[string]any{"Result": test.cause, "ExecMainStatus": test.status})
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestNotifier(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.Close() }()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_PID", "")
	t.Setenv("WATCHDOG_USEC", "4000")

	notifier := Notifier{}
	notifier.Status("two\nREADY=1")
	for _, alive := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		notifier.Watchdog(ctx, func(context.Context) bool { cancel(); return alive })
		notifier.Ready()
	}
	for _, want := range []string{"STATUS=two READY=1", "READY=1", "WATCHDOG=1"} {
		message := make([]byte, 100)
		n, _, err := socket.ReadFrom(message)
		if err != nil || string(message[:n]) != want {
			t.Fatalf("got %q (%v), want %q", message[:n], err, want)
		}
	}
}
