package backup

import (
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
)

func TestAPortThatDropsPacketsHidesNoOther(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	kubelet := httptest.NewTLSServer(nil)
	t.Cleanup(kubelet.Close)
	var n node
	for _, listener := range []net.Listener{silent, kubelet.Listener} {
		n.ports = append(n.ports, netip.MustParseAddrPort(listener.Addr().String()).Port())
	}
	wantText(t, n.findOldBox(t.Context(), snapshot{Hostname: nodeName, Tags: []string{"address=127.0.0.1"}}), "127.0.0.1")
}

// The test runs again in a network namespace of its own, with a cable to another that stands for the old device.
func TestADeviceWhosePortsAreAllDroppedIsHeardByItsCard(t *testing.T) {
	t.Parallel()
	const inside, card = "KEELSON_TEST_IN_NAMESPACE", "02:00:00:00:00:01"
	isolated := func(name string, args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), name, args...)
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		return command
	}
	if os.Getenv(inside) == "" {
		skipUnless(t, os.Geteuid() == 0, "this test makes network namespaces: run it as root")
		needProgram(t, "ip", "iproute2")
		needProgram(t, "nft", "nftables")
		again := isolated(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), inside+"=1")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	old := isolated("sleep", "300")
	must(t, old.Start())
	t.Cleanup(func() { _ = old.Wait() }) // the test's end kills it
	run := func(script string) {
		t.Helper()
		const prelude = `old() { nsenter --target "$0" --net "$@"; }; `
		shell := exec.CommandContext(t.Context(), "sh", "-ec", prelude+script, strconv.Itoa(old.Process.Pid))
		if out, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	run(`ip link add lan type veth peer name eth0 address ` + card + ` netns "$0"
		ip address add 192.0.2.2/24 dev lan; ip address add fe80::2/64 dev lan nodad; ip link set lan up
		old ip address add 192.0.2.1/24 dev eth0; old ip address add fe80::1/64 dev eth0 nodad; old ip link set eth0 up
		old nft 'table inet f { chain in { type filter hook input priority 0; meta l4proto tcp drop; }; }'`)
	heardAt := func(address string) bool {
		head := snapshot{Hostname: nodeName, Tags: []string{"members=1", "address=" + address, "hardware=" + card}}
		return node{ports: []uint16{6443, kubeletPort}}.findOldBox(t.Context(), head) != ""
	}
	for _, address := range []string{"192.0.2.1", "fe80::1"} {
		// A link takes a moment to come up.
		for tries := 1; !heardAt(address); tries++ {
			if tries == 5 {
				t.Fatalf("it is not heard at %s", address)
			}
		}
	}
	run("old ip link set eth0 address 02:00:00:00:00:02")
	if heardAt("192.0.2.1") {
		t.Error("another device that has its address passes for it")
	}
}
