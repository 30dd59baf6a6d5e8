package firewall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/plugintest"
)

// The addresses of the rig. All but the node's and the pod's belong to the one namespace that plays the LAN.
const (
	nodeIP, nodeIP6         = "192.0.2.10", "2001:db8::10"
	peerIP, peerIP6         = "192.0.2.11", "2001:db8::11"
	strangerIP, strangerIP6 = "192.0.2.99", "2001:db8::99"
	podIP                   = "10.244.0.5"
	// forgedIP is in the node's own pod range, and peerPodIP in the peer's.
	forgedIP, peerPodIP = "10.244.0.77", "10.244.1.5"
)

// namespace is a network namespace of the test's own, with no way out.
type namespace struct {
	t      *testing.T
	handle netns.NsHandle
}

// onOwnThread lets work move its thread to another namespace, since the thread ends with it.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

func newNamespace(t *testing.T) namespace {
	n := namespace{t: t}
	must(t, onOwnThread(func() (err error) {
		n.handle, err = netns.New()
		return err
	}))
	t.Cleanup(func() { _ = n.handle.Close() })
	return n
}

func (n namespace) do(work func() error) error {
	return onOwnThread(func() error {
		if err := netns.Set(n.handle); err != nil {
			return err
		}
		return work()
	})
}

func (n namespace) run(ctx context.Context, program sdk.Program) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program.Name, program.Args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(program.Input), &stdout, &stderr
	err := n.do(cmd.Run)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = &sdk.ExitError{Code: exit.ExitCode(), Stderr: stderr.String()}
	}
	return stdout.Bytes(), err
}

func (n namespace) shell(format string, args ...any) {
	n.t.Helper()
	_, err := n.run(n.t.Context(), sdk.Program{Name: "sh", Args: []string{"-ec", fmt.Sprintf(format, args...)}})
	must(n.t, err)
}

func (n namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.handle) }

// listen takes TCP connections on these ports.
func (n namespace) listen(ports ...int) {
	for _, port := range ports {
		must(n.t, n.do(func() error {
			listener, err := net.Listen("tcp", fmt.Sprint(":", port))
			if err == nil {
				n.t.Cleanup(func() { _ = listener.Close() })
			}
			return err
		}))
	}
}

func (n namespace) udpSocket(address string) (socket *net.UDPConn) {
	n.t.Helper()
	local, network := netip.MustParseAddrPort(address), "udp"
	if local.Addr().Is4() {
		network = "udp4"
	}
	must(n.t, n.do(func() (err error) {
		socket, err = net.ListenUDP(network, net.UDPAddrFromAddrPort(local))
		return err
	}))
	n.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

// patience is long for what must arrive. What must not would arrive within the call that sends it.
func patience(wanted bool) time.Duration {
	if wanted {
		return 10 * time.Second
	}
	return 60 * time.Millisecond
}

const open, closed = true, false

func (n namespace) wantTCP(wanted bool, from, to string, ports ...int) {
	n.t.Helper()
	for _, port := range ports {
		err := n.do(func() error {
			dialer := net.Dialer{Timeout: patience(wanted), LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
			conn, err := dialer.Dial("tcp", net.JoinHostPort(to, fmt.Sprint(port)))
			if err == nil {
				err = conn.Close()
			}
			return err
		})
		// Any error but silence shows a fault in the rig.
		if timeout, _ := errors.AsType[net.Error](err); (err == nil) != wanted || err != nil && !timeout.Timeout() {
			n.t.Errorf("from %s to port %d of %s: got %v, and want it open: %t", from, port, to, err, wanted)
		}
	}
}

func wantDatagram(t *testing.T, wanted bool, from, to *net.UDPConn, address string) {
	t.Helper()
	_, err := from.WriteToUDPAddrPort([]byte("hello"), netip.MustParseAddrPort(address))
	must(t, err)
	must(t, to.SetReadDeadline(time.Now().Add(patience(wanted))))
	if _, err := to.Read(make([]byte, 16)); (err == nil) != wanted {
		t.Errorf("from %s to %s: got %v, and want it to arrive: %t", from.LocalAddr(), address, err, wanted)
	}
}

// rig is a device whose nft is the real one, between a LAN and a pod.
type rig struct {
	*plugintest.Device
	t              *testing.T
	node, lan, pod namespace
}

func newRig(t *testing.T) rig {
	t.Parallel()
	testenv.Root(t)
	for program, debian := range map[string]string{"nft": "nftables", "ip": "iproute2"} {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Skip(t, "this test needs %s: install the package %s", program, debian)
		}
	}
	r := rig{Device: newControlPlane(t), t: t, node: newNamespace(t), lan: newNamespace(t), pod: newNamespace(t)}
	r.node.shell(`ip link add eth0 type veth peer eth0 netns %s; ip link add cni0 type veth peer eth0 netns %s
		ip address add %s/24 dev eth0; ip address add %s/64 dev eth0 nodad; ip address add 10.244.0.1/24 dev cni0
		for link in lo eth0 cni0; do ip link set $link up; done
		ip route add default via 192.0.2.99
		cd /proc/sys/net/ipv4; echo 1 >ip_forward; for file in conf/*/rp_filter; do echo 0 >$file; done`,
		r.lan.path(), r.pod.path(), nodeIP, nodeIP6)
	r.lan.shell(`for address in %s/24 %s/24 %s/32 %s/32; do ip address add $address dev eth0; done
		for address in %s %s; do ip address add $address/64 dev eth0 nodad; done
		ip link set eth0 up; ip route add default via %s`,
		strangerIP, peerIP, forgedIP, peerPodIP, strangerIP6, peerIP6, nodeIP)
	r.pod.shell(`ip address add %s/24 dev eth0; ip link set eth0 up; ip route add default via 10.244.0.1`, podIP)
	r.node.listen(22, 2379, 2380, 6443, 10250)
	r.Programs.Handle("nft", r.node.run)
	return r
}

// newControlPlane has the contributions of the engine and the bridge.
func newControlPlane(t *testing.T) *plugintest.Device {
	d := plugintest.New(t, New())
	d.Facts.Contribute(engine.KubeletPorts(nil).Contribution(), engine.ServerPorts(6443).Contribution(),
		cni.Choice{BridgeByDefault: true}.Contribution())
	return d
}

// settle does what the host does when the cluster has changed.
func (r rig) settle() {
	r.t.Helper()
	r.Converge(clusterName)
	r.Converge(sdk.Firewall)
}

func (r rig) addPeer(addresses ...string) {
	node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "peer"}}
	var entries []sdk.Object
	for _, address := range addresses {
		entries = append(entries, sdk.Object{"type": "InternalIP", "address": address})
	}
	node.Set(entries, "status", "addresses")
	node.Set([]string{"10.244.1.0/24"}, "spec", "podCIDRs")
	r.Kube.Put(node)
	r.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "peer"})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}

func warnings(status sdk.Status) string { return strings.Join(status.Warnings, "\n") }
