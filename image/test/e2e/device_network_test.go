//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	networkDropIn = "/var/lib/keelson/config.d/network.toml"
	// quickToUndo is the least that the plugin allows.
	quickToUndo = "[plugins.network]\nundo_after = '5s'\n"
	// networkOnly is the rest of a board that boots in seconds.
	networkOnly = "[cluster]\nengine = ''\n[plugins.manifests]\nenabled = false\n"
	wasUndone   = "the change to [plugins.network] was undone, because it cut the device off"
)

func staticLink(table, address, gateway string) string {
	return fmt.Sprintf("[plugins.network.%s]\naddresses = [%q]\ngateways = [%q]\ndns = ['10.77.0.53']\n",
		table, address, gateway)
}

// wrongSubnet is valid in itself, and nobody in the lab has such an address.
func wrongSubnet(table string) string { return staticLink(table, "10.78.0.10/24", "10.78.0.1") }

// changeNetwork replaces the device's drop-in and reloads.
func changeNetwork(t *testing.T, node scenario.Node, dropIn string) {
	t.Helper()
	writeNetworkDropIn(t, node, dropIn)
	node.Run(t, "keelson", "reload")
}

func writeNetworkDropIn(t *testing.T, node scenario.Node, dropIn string) {
	t.Helper()
	node.Run(t, "sh", "-ec", `umask 077; mkdir -p "${1%/*}"; printf '%s\n' "$2" >"$1"; sync`, "sh", networkDropIn, dropIn)
}

// addressesOf prints an interface's IPv4 addresses on one line.
func addressesOf(name string) string {
	return "ip -json -4 address show dev " + name + ` | jq -r '[.[].addr_info[] | .local] | join(" ")'`
}

func awaitAddresses(t *testing.T, node scenario.Node, name, want string) {
	t.Helper()
	script := fmt.Sprintf(`got=$(%s); echo "$got" >&2; [ "$got" = %q ]`, addressesOf(name), want)
	node.Await(t, name+" to have "+want, script)
}

// killTheHost returns once the init system has started it again.
func killTheHost(t *testing.T, node scenario.Node) {
	t.Helper()
	before := node.Status(t).PID
	node.Run(t, "kill", "-KILL", fmt.Sprint(before))
	node.AwaitStatus(t, "a new host", func(s scenario.Status) bool { return s.PID != before })
}

// TestDeviceNetwork has no DHCP server, and the lab gives the node nothing.
func TestDeviceNetwork(t *testing.T) {
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		board := fixture.DeviceBuild + quickToUndo + staticLink("ethernet.eth0", firstAddress+"/24", "10.77.0.1")
		node := scenario.Up(t, scenario.NewLab(t), "n1",
			"--init", string(init), "--no-address", "--config", scenario.File(t, "board.toml", board))
		scenario.Step(t, "a node with a static address gets ready", func(t *testing.T) {
			node.Wait(t)
			wantOutput(t, node, `kubectl get node n1 --output jsonpath='{.status.addresses[0].address}'`, firstAddress)
			wantOutput(t, node, "grep ^nameserver /etc/resolv.conf", "nameserver 10.77.0.53")
			wantOutput(t, node, "nmcli --get-values DEVICE,STATE device | grep -v :unmanaged", "eth0:connected")
		})
		scenario.Step(t, "a wrong address is undone before Kubernetes moves to it", func(t *testing.T) {
			const certificate = "stat --format %i.%y /etc/kubernetes/pki/apiserver.crt"
			before := node.Shell(t, certificate)
			changeNetwork(t, node, wrongSubnet("ethernet.eth0"))
			awaitAddresses(t, node, "eth0", "10.78.0.10")
			awaitStatusText(t, node, wasUndone)
			node.Wait(t)
			awaitStatusText(t, node, "it changes plugins.network.ethernet.eth0.addresses at "+networkDropIn)
			wantOutput(t, node, addressesOf("eth0"), firstAddress)
			wantOutput(t, node, certificate, before)
			wantOutput(t, node, "kubectl get --raw /readyz", "ok")
		})
	})
}
