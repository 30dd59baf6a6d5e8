package kubevirt

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const greeting = "RFB 003.008\n"

// withScreen has a machine whose screen echoes.
func withScreen(t *testing.T) *plugintest.Device {
	device := withMachine(t)
	device.Kube.HandleStream("/apis/subresources.kubevirt.io/v1/namespaces/vms/virtualmachineinstances/a/vnc",
		func(screen io.ReadWriter) { _, _ = io.Copy(screen, screen) })
	return device
}

// startVNC returns the command's first line, and a function that interrupts it.
func startVNC(t *testing.T, device *plugintest.Device, stdin io.Reader, args ...string) (string, func()) {
	ctx, leave := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- vnc(ctx, device.Host(), sdk.Invocation{Args: args, Stdin: stdin, Stdout: stdout, Stderr: io.Discard})
		_ = stdout.Close()
	}()
	line, _ := bufio.NewReader(printed).ReadString('\n')
	return line, func() {
		leave()
		addontest.WantError(t, <-ended, "")
	}
}

func view(t *testing.T, socket string) net.Conn {
	t.Helper()
	viewer, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = viewer.Close() })
	_, _ = io.WriteString(viewer, greeting)
	if echo, err := bufio.NewReader(viewer).ReadString('\n'); echo != greeting {
		t.Errorf("the screen answered %q, %v", echo, err)
	}
	return viewer
}

func TestVNCIsForRootAlone(t *testing.T) {
	device := withScreen(t)
	// While the test has the port, a command that listened on it would fail.
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	line, interrupt := startVNC(t, device, nil, "vms/a", port)
	if !strings.Contains(line, "-L "+port+":/run/keelson/vnc/vms.a ") {
		t.Fatalf("it printed %q", line)
	}
	socket := device.Host().Path("/run/keelson/vnc/vms.a")
	for _, path := range []string{socket, filepath.Dir(socket)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v, %v", path, info, err)
		}
	}
	viewer := view(t, socket)
	interrupt()
	if _, err := viewer.Read(make([]byte, 1)); err == nil {
		t.Error("the viewer is still connected")
	}
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket outlasts the command")
	}
}

func TestALaterVNCTakesOver(t *testing.T) {
	device := withScreen(t)
	_, interruptFirst := startVNC(t, device, nil, "vms/a")
	_, interruptSecond := startVNC(t, device, nil, "vms/a")
	defer interruptSecond()
	interruptFirst()
	view(t, device.Host().Path(socketOf(machineRef())))
}

func TestVNCOnItsOwnInputAndOutput(t *testing.T) {
	stdin, viewer := io.Pipe()
	defer func() { _ = viewer.Close() }()
	go func() { _, _ = io.WriteString(viewer, greeting) }()
	echo, interrupt := startVNC(t, withScreen(t), stdin, "vms/a", "-")
	if interrupt(); echo != greeting {
		t.Errorf("the screen answered %q", echo)
	}
}

func TestTheLongestNamesFitASocket(t *testing.T) {
	long := sdk.Ref{Namespace: strings.Repeat("n", 63), Name: strings.Repeat("m", 63)}
	if path := socketOf(long); len(path) > 107 {
		t.Errorf("%s is too long", path)
	}
}
