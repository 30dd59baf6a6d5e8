package firewall

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// listeners returns the ports on which a program would take a connection from another machine.
func listeners(host *sdk.Host) (ports []portRange) {
	// The kernel's states TCP_LISTEN and, for a UDP socket that has no peer, TCP_CLOSE.
	for protocol, state := range map[sdk.Protocol]string{sdk.TCP: "0A", sdk.UDP: "07"} {
		for _, file := range []string{string(protocol), string(protocol) + "6"} {
			sockets, _ := os.ReadFile(host.Path("/proc/net/" + file)) // a kernel may have no IPv6
			for line := range strings.Lines(string(sockets)) {
				if fields := strings.Fields(line); len(fields) > 3 && fields[3] == state {
					if local := parseSocket(fields[1]); local.IsValid() && !local.Addr().IsLoopback() {
						ports = append(ports, portRange{protocol, local.Port(), local.Port()})
					}
				}
			}
		}
	}
	return ports
}

// parseSocket reads ADDRESS:PORT in hex. The address is in words of 32 bits, each in the machine's byte order.
func parseSocket(text string) netip.AddrPort {
	words, port, _ := strings.Cut(text, ":")
	var raw []byte
	for word := range slices.Chunk([]byte(words), 8) {
		value, _ := strconv.ParseUint(string(word), 16, 32)
		raw = binary.NativeEndian.AppendUint32(raw, uint32(value))
	}
	address, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(number))
}

// undeclared names the listeners that no opening covers, other than a DHCP client's.
func undeclared(listening []portRange, all []opening) (names []string) {
	all = append(slices.Clip(all), opening{Ports: portRange{sdk.UDP, 68, 68}}, opening{Ports: portRange{sdk.UDP, 546, 546}})
	slices.SortFunc(listening, func(a, b portRange) int {
		if a.First != b.First {
			return int(a.First) - int(b.First)
		}
		return strings.Compare(string(a.Protocol), string(b.Protocol))
	})
	for _, port := range slices.Compact(listening) {
		if !slices.ContainsFunc(all, func(o opening) bool { return o.Ports.contains(port) }) {
			names = append(names, port.String())
		}
	}
	return names
}
