// Package boards tests the files of the example boards. image/build tests their configs.
package boards

import (
	"os/exec"
	"syscall"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

// onOneCard has a node whose card leads to a LAN, and a guest. The node's rule stands for kube-proxy's.
const onOneCard = `
mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
ip netns add lan
ip netns add guest
ip link add enp1s0 address 52:54:00:ab:cd:ef type veth peer name eth0 netns lan
sh vm-host/lan-bridge
sh vm-host/lan-bridge
ip link add veth1 address 02:00:00:00:00:01 master enbr0 up type veth peer name eth0 netns guest

test "$(cat /sys/class/net/enbr0/address)" = 52:54:00:ab:cd:ef
test "$(ls /sys/class/net | grep '^en\|^eth')" = enbr0

ip address add 192.0.2.1/24 dev enbr0
ip -n lan address add 192.0.2.2/24 dev eth0
ip -n guest address add 192.0.2.3/24 dev eth0
ip -n lan link set eth0 up
ip -n guest link set eth0 up
counter='table ip count { chain in { type filter hook input priority 0; udp dport 9 counter; udp dport 10 counter; }; }'
ip netns exec lan nft "$counter"
nft "$counter"
nft 'table ip services { chain in { type nat hook prerouting priority -100; udp dport 9 redirect to :10; }; }'
arrives() {
	for _ in $(seq 50); do
		ip netns exec guest bash -c "echo >/dev/udp/$1/9"
		if $3 nft list table ip count | grep -q "dport $2 counter packets [1-9]"; then return; fi
		sleep 0.1
	done
	return 1
}
arrives 192.0.2.2 9 'ip netns exec lan'
arrives 192.0.2.1 10
`

func TestAGuestIsOnTheLANAndPassesTheNodesRules(t *testing.T) {
	testenv.Root(t)
	if _, err := exec.LookPath("nft"); err != nil {
		testenv.Skip(t, "this test needs nft: install the package nftables")
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-exc", onOneCard)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}
