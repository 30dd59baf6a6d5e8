//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	// radioBoard has the default kernel, since the one for clouds has no Wi-Fi.
	radioBoard = `[build]
spare_plugins = ["network"]
os.packages = ["dnsmasq-base", "hostapd", "iw"]
` + networkOnly

	// addSwitch has two cables from the node, and a machine on VLAN 7.
	addSwitch = `ip netns add switch
		ip -n switch link add trunk up type bridge
		for n in 1 2; do
			ip link add eth$n type veth peer name port$n netns switch
			ip -n switch link set port$n master trunk up
		done
		ip -n switch link add link trunk name seven up type vlan id 7
		ip -n switch address add 192.0.2.1/24 dev seven
		ip netns exec switch dnsmasq --conf-file=/dev/null --no-resolv --pid-file=/run/dns.pid`
	reachVLAN = "timeout 2 bash -c ': </dev/tcp/192.0.2.1/53'"

	wifiPassword = `pass; #\phrase"`
	// addAccessPoint simulates two radios, and runs hostapd and a DHCP server on the second.
	addAccessPoint = `modprobe mac80211_hwsim radios=2
		ip netns add air
		iw phy phy1 set netns name air
		ip -n air address add 198.51.100.1/24 dev wlan1
		printf '%s\n' interface=wlan1 'ssid=Plant 7' channel=1 hw_mode=g wpa=2 wpa_key_mgmt=WPA-PSK rsn_pairwise=CCMP \
			'wpa_passphrase=` + wifiPassword + `' >/run/hostapd.conf
		ip netns exec air hostapd -B /run/hostapd.conf >/dev/null
		ip netns exec air dnsmasq --conf-file=/dev/null --port=0 --no-ping --pid-file=/run/dhcp.pid \
			--dhcp-leasefile=/run/leases --dhcp-range=198.51.100.20,198.51.100.20`

	everyLink = `[plugins.network]
undo_after = "60s"
ethernet.card.match.driver = "virtio_net"
bridge.enbr0 = { ports = ["card"], addresses = ["10.77.0.10/24"], gateways = ["10.77.0.1"], dns = ["10.77.0.53"] }
bond.bond0 = { ports = ["eth1", "eth2"], dhcp4 = false, dhcp6 = false }
vlan.plant = { parent = "bond0", id = 7, addresses = ["192.0.2.2/24"] }
wifi.wlan0 = { ssid = "Plant 7", password = '` + wifiPassword + `' }
mobile.apn = "internet"
`
)

// TestDeviceNetworkOnQEMU is for what needs a kernel of its own, udev, or the built image's dhcpcd.
func TestDeviceNetworkOnQEMU(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		node := scenario.Up(t, scenario.NewLab(t), "q",
			"--qemu", "--memory", "1GiB", "--init", string(init), "--config", scenario.File(t, "board.toml", radioBoard))
		const daemons = "ps -e -o comm= | grep -x 'dhcpcd\\|NetworkManager' | sort -u"
		scenario.Step(t, "dhcpcd has the card while the plugin is off", func(t *testing.T) {
			node.Wait(t)
			wantOutput(t, node, daemons, "dhcpcd")
		})
		scenario.Step(t, "and gets it back from a wrong first table", func(t *testing.T) {
			changeNetwork(t, node, "[plugins.network]\nundo_after = '10s'\n"+wrongSubnet("ethernet.card")+"match.name = 'e*'")
			awaitStatusText(t, node, wasUndone)
			node.Await(t, "dhcpcd's address", "ip -4 address | grep -F "+firstAddress)
			wantOutput(t, node, daemons+"; ip -4 address | grep -cF 10.78. || true", "dhcpcd\n0")
		})
		scenario.Step(t, "a bridge takes over", func(t *testing.T) {
			node.Shell(t, addSwitch)
			changeNetwork(t, node, everyLink)
			awaitAddresses(t, node, "enbr0", firstAddress)
			node.Wait(t)
			wantOutput(t, node, daemons+"; cat /sys/class/net/enbr0/address", "NetworkManager\n02:77:0a:4d:00:0a")
			node.Await(t, "the name server", "grep -x 'nameserver 10.77.0.53' /etc/resolv.conf")
		})
		scenario.Step(t, "a VLAN on a bond outlasts a cable", func(t *testing.T) {
			const active = "cat /sys/class/net/bond0/bonding/active_slave"
			node.Await(t, "the VLAN", active+" | grep -x eth1; "+reachVLAN)
			node.Shell(t, "ip -n switch link set port1 down")
			node.Await(t, "the other cable", active+" | grep -x eth2; "+reachVLAN)
			awaitStatusText(t, node, "eth1 has no carrier")
		})
		scenario.Step(t, "Wi-Fi joins, and its password is in no log", func(t *testing.T) {
			node.Shell(t, addAccessPoint)
			awaitAddresses(t, node, "wlan0", "198.51.100.20")
			wantOutput(t, node, `(keelson status --json; keelson config show; cat /var/log/*.log; journalctl) 2>&1 |
				grep -acF 'pass; #' || true`, "0")
		})
		scenario.Step(t, "ModemManager waits for a modem", func(t *testing.T) {
			node.Await(t, "ModemManager", "pgrep -x ModemManager")
			awaitStatusText(t, node, "the mobile link is not up")
		})
		scenario.Step(t, "the next boot takes over from dhcpcd", func(t *testing.T) {
			node.Reboot(t)
			node.Wait(t)
			awaitAddresses(t, node, "enbr0", firstAddress)
			wantOutput(t, node, daemons+"; ip -4 address | grep -cF "+firstAddress+"/", "NetworkManager\n1")
		})
	})
}
