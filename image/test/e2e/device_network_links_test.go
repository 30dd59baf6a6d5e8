//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	leasedAddress = "10.77.0.120"
	serveDHCP     = `dnsmasq --conf-file=/dev/null --port=0 --interface=eth0 --no-ping --dhcp-authoritative \
		--pid-file=/run/dnsmasq.pid --dhcp-leasefile=/run/leases --dhcp-range=10.77.0.120,10.77.0.120,1h \
		--dhcp-option=option:router,10.77.0.1 --dhcp-option=option:dns-server,10.77.0.54 \
		--dhcp-option=option:ntp-server,10.77.0.123`

	// addMobileRouter plugs in a second card, with a router behind it.
	addMobileRouter = `ip netns add carrier
		ip link add eth1 type veth peer name lan netns carrier
		ip -n carrier address add 192.0.2.1/24 dev lan
		ip -n carrier link set lan up`
	// serveCheck answers at an address that only that router leads to.
	serveCheck = `ip -n carrier address add 198.51.100.1/32 dev lan
		ip netns exec carrier perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 80, Listen => 5);
			while ($c = $s->accept) { sysread $c, $_, 999; print $c "HTTP/1.0 204 OK\r\n\r\n"; close $c }' >/dev/null 2>&1 &`
	backupLink = "[plugins.network.ethernet.lte]\nmatch.name = 'eth1'\nbackup = true\n" +
		"addresses = ['192.0.2.2/24']\ngateways = ['192.0.2.1']\n"
	nodeAddress = "jq -r .address /run/keelson/node/address.json"

	// addGuest puts a machine on the bridge, beside a rule like kube-proxy's.
	addGuest = `ip netns add guest
		ip link add veth1 address 02:00:00:00:00:01 master enbr0 up type veth peer name eth0 netns guest
		ip -n guest address add 10.77.0.201/24 dev eth0
		ip -n guest link set eth0 up
		nft 'table ip services { chain in { type nat hook prerouting priority -100; tcp dport 53 redirect to :10; }; }'`
	guestReachesServer = "ip netns exec guest timeout 1 bash -c ': </dev/tcp/10.77.0.10/53'"
	lanBridge          = "[plugins.network.ethernet.card]\nmatch.name = 'e*'\n" +
		"[plugins.network.bridge.enbr0]\nports = ['card']\n"
)

// TestDeviceNetworkChanges runs no Kubernetes. Its neighbour is a real DHCP server.
func TestDeviceNetworkChanges(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		lab := scenario.NewLab(t)
		up := func(name, board string, options ...string) scenario.Node {
			file := scenario.File(t, "board.toml", fixture.DeviceBuild+networkOnly+board)
			return scenario.Up(t, lab, name, append(options, "--init", string(init), "--config", file)...)
		}
		server := up("server", "[plugins.firewall]\nenabled = false\n")
		server.Shell(t, serveDHCP+"\ndnsmasq --conf-file=/dev/null --no-resolv --pid-file=/run/dns.pid")
		node := up("n1", quickToUndo, "--no-address", "--add", "../../../plugins/network/testdata:/usr/share/profiles")
		step := func(name string, part func(*testing.T, scenario.Node)) {
			scenario.Step(t, name, func(t *testing.T) { part(t, node) })
		}
		scenario.Step(t, "a spare plugin leaves the network alone", func(t *testing.T) {
			server.Wait(t)
			wantOutput(t, server, "pgrep -x NetworkManager || "+addressesOf("eth0"), firstAddress)
		})
		step("an empty table uses DHCP", leaseGivesAddressNamesAndTime)
		step("nmcli reads every kind of profile", nmcliReadsTheProfiles)
		step("a restart keeps the link and others' addresses", restartKeepsTheLink)
		step("a change is undone after a kill and a power cut", changeIsUndoneAfterAll)
		step("and is not tried in the next boot", undoneChangeStaysUndone)
		step("a backup link takes over", backupLinkTakesOver)
		step("a bridge puts a guest on the LAN", bridgePutsAGuestOnTheLAN)
	})
}

func leaseGivesAddressNamesAndTime(t *testing.T, node scenario.Node) {
	node.Wait(t)
	wantOutput(t, node, nodeAddress, leasedAddress)
	node.Await(t, "DHCP's name server", "grep -x 'nameserver 10.77.0.54' /etc/resolv.conf")
	node.Await(t, "DHCP's time server", "grep '^server 10.77.0.123 ' /run/chrony-dhcp/eth0.sources")
}

// nmcliReadsTheProfiles has NetworkManager's own parser load the unit test's profiles, and write them out again.
func nmcliReadsTheProfiles(t *testing.T, node scenario.Node) {
	const rewrite = "nmcli --offline connection modify connection.autoconnect yes"
	node.Shell(t, `for file in /usr/share/profiles/*.nmconnection; do
		`+rewrite+` <$file >/run/rewritten
		for key in $(grep -v '=false$\|slave\|^master=' $file | sed -n 's/=.*//p'); do
			grep -q "^$key=" /run/rewritten || { echo "$file lost $key" >&2; cat /run/rewritten >&2; exit 1; }
		done
	done`)
	wantOutput(t, node, rewrite+" </usr/share/profiles/keelson-wifi-wlan0.nmconnection | grep ^psk",
		`psk=\sback\\slash; #quote"`)
}

func restartKeepsTheLink(t *testing.T, node scenario.Node) {
	const manager = "pgrep -x NetworkManager"
	node.Shell(t, `ip address add 10.77.0.200/32 dev eth0 preferred_lft 0
		ip link add cni0 up type bridge; ip address add 10.244.0.1/24 dev cni0
		ip monitor address >/run/addresses 2>&1 &`)
	before := node.Shell(t, manager)
	killTheHost(t, node)
	node.Wait(t)
	wantOutput(t, node, manager, before)
	node.Run(t, "kill", "-KILL", before)
	node.Await(t, "a new NetworkManager", "nmcli --get-values DEVICE,STATE device | grep -x eth0:connected")
	node.Wait(t)
	wantOutput(t, node, "grep '^Deleted.* inet ' /run/addresses || "+addressesOf("eth0")+";"+addressesOf("cni0"),
		leasedAddress+" 10.77.0.200\n10.244.0.1")
}

func changeIsUndoneAfterAll(t *testing.T, node scenario.Node) {
	changeNetwork(t, node, wrongSubnet("ethernet.eth0"))
	awaitAddresses(t, node, "eth0", "10.78.0.10")
	killTheHost(t, node)
	awaitStatusText(t, node, "an answer from a gateway, as 10.77.0.1 did")
	node.Cut(t)
	node.Up(t)
	awaitStatusText(t, node, wasUndone)
	node.Wait(t)
	wantOutput(t, node, addressesOf("eth0"), leasedAddress)
}

func undoneChangeStaysUndone(t *testing.T, node scenario.Node) {
	const record = "cat /var/lib/keelson/state/plugins/network/changes.json"
	before := node.Shell(t, record)
	node.Cut(t)
	node.Up(t)
	awaitStatusText(t, node, wasUndone)
	node.Wait(t)
	wantOutput(t, node, record, before) // every try is written there first
	wantOutput(t, node, addressesOf("eth0"), leasedAddress)
}

func backupLinkTakesOver(t *testing.T, node scenario.Node) {
	const (
		wayOut  = "ip -json route get 198.51.100.1 | jq -r '.[0].dev'" // which sends nothing
		metered = "traffic leaves by the backup link eth1, which is metered"
	)
	changeNetwork(t, node, backupLink)
	awaitStatusText(t, node, "ethernet.lte is not up, because no card matches it")
	node.Shell(t, addMobileRouter)
	awaitAddresses(t, node, "eth1", "192.0.2.2")
	wantOutput(t, node, wayOut, "eth0")
	node.Unplug(t)
	awaitStatusText(t, node, metered)
	awaitStatusText(t, node, "the node keeps "+leasedAddress+" on lo")
	wantOutput(t, node, wayOut+";"+nodeAddress, "eth1\n"+leasedAddress)
	node.Plug(t)
	node.Await(t, "the LAN to take over again", "! keelson status | grep 'metered\\| on lo'")
	wantOutput(t, node, wayOut+";"+nodeAddress, "eth0\n"+leasedAddress)

	node.Shell(t, serveCheck)
	changeNetwork(t, node, "[plugins.network]\ncheck_url = 'http://198.51.100.1/'\n"+backupLink)
	awaitStatusText(t, node, metered) // the lab's gateway leads nowhere
	wantOutput(t, node, wayOut+";"+nodeAddress, "eth1\n"+leasedAddress)
	node.Wait(t)
	node.Shell(t, "ip link delete eth1")
}

func bridgePutsAGuestOnTheLAN(t *testing.T, node scenario.Node) {
	mac := node.Shell(t, "cat /sys/class/net/eth0/address")
	changeNetwork(t, node, "[plugins.network]\nundo_after = '30s'\n"+lanBridge)
	awaitAddresses(t, node, "enbr0", leasedAddress)
	node.Wait(t)
	node.Shell(t, addGuest)
	node.Await(t, "the guest to reach the LAN", guestReachesServer)
	wantOutput(t, node, "cat /sys/class/net/enbr0/address", mac)

	changeNetwork(t, node, lanBridge+"addresses = ['10.77.0.11/24']\ngateways = ['10.77.0.1']\n")
	node.Await(t, "the node to move", nodeAddress+" | grep -x 10.77.0.11")
	node.Wait(t)
	node.Shell(t, guestReachesServer)

	changeNetwork(t, node, "[plugins.network]\nundo_after = '30s'\n")
	awaitAddresses(t, node, "eth0", leasedAddress)
	node.Wait(t)
	node.Shell(t, "! ip link show enbr0 && ! nft list table inet keelson-network")
}
