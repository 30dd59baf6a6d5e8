package build

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// TurnOnFirewall is for a whole root, whose network nothing else protects. Call it between AddBoard and LoadConfig.
func (b *Builder) TurnOnFirewall() {
	b.turnOn("firewall", "# To turn it off, set enabled = false in the board or a drop-in.\n")
}

// warnOfClosedSSH does not refuse, since the server may be meant for a trusted interface, or be off.
// contributed is what components have addressed to the firewall.
func (b *Builder) warnOfClosedSSH(contributed json.RawMessage) {
	at := slices.IndexFunc(b.Settings.OS.Packages, func(name string) bool {
		return slices.Contains([]string{"dropbear", "openssh-server", "ssh", "tinysshd"}, name)
	})
	if at >= 0 && b.wants(sdk.Firewall) && !declaresSSH(b.declaredPorts(contributed)) {
		b.cache.Note(fmt.Sprintf("build.os.packages has %s, but the firewall closes its port, so nobody can log in "+
			`to a newly flashed device: add ssh = { port = "22/tcp" } under [plugins.firewall.ports]`,
			b.Settings.OS.Packages[at]))
	}
}

// declaredPorts are the components' and the board's. The survey has refused any that is malformed.
func (b *Builder) declaredPorts(contributed json.RawMessage) sdk.Ports {
	ports := sdk.Ports{}
	_ = json.Unmarshal(contributed, &ports)
	var board struct {
		Ports map[string]struct{ Port string }
	}
	table, _ := b.Config.Table(sdk.Firewall, json.RawMessage("{}"))
	_ = json.Unmarshal(table, &board)
	for name, entry := range board.Ports {
		numbers, protocol, _ := strings.Cut(strings.ToLower(strings.Join(strings.Fields(entry.Port), "")), "/")
		from, to, _ := strings.Cut(numbers, "-")
		first, _ := strconv.ParseUint(from, 10, 16)
		last, _ := strconv.ParseUint(to, 10, 16)
		ports[name] = sdk.Port{Protocol: sdk.Protocol(protocol), Number: uint16(first), Last: uint16(last)}
	}
	return ports
}

// declaresSSH also goes by the name, for a server that has been moved to another port.
func declaresSSH(ports sdk.Ports) bool {
	for name, port := range ports {
		if port.Protocol == sdk.TCP && (name == "ssh" || port.Number <= 22 && 22 <= cmp.Or(port.Last, port.Number)) {
			return true
		}
	}
	return false
}
