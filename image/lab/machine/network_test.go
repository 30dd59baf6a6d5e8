package machine

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/hosttest/testenv"
)

// The test's thread plays the supervisor, and the bridge's own address the node.
func TestDialReachesIntoTheBridgesNamespace(t *testing.T) {
	testenv.Root(t)
	node := Node{Name: "n1", Dir: filepath.Join(t.TempDir(), "n1"), Address: Gateway().Addr()}
	if _, err := node.Dial(t.Context(), 80); !errors.Is(err, ErrNotRunning) {
		t.Fatalf("for a node that is off: %v", err)
	}
	runtime.LockOSThread() // permanently: the thread ends with the test
	if err := node.joinSwitch(); err != nil {
		testenv.Skip(t, "this test needs a network namespace with a bridge: %v", err)
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: node.Address.AsSlice(), Port: 30080})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	running := power{Switch: identify(unix.Gettid())}
	err = errors.Join(setLink("lo", true), os.Mkdir(node.Dir, 0o700), writeJSON(node.path(powerFile), running))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := node.Dial(t.Context(), 30080)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
	if _, err := node.Dial(t.Context(), 30081); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("for a closed port: %v", err)
	}
}
