package timesync

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk"
)

// maxServers is far more than chrony needs to tell a wrong one.
const maxServers = 16

type config struct {
	Servers []string     `toml:"servers" local:"true" doc:"NTP servers, by name or address. With none, those from DHCP are used."`
	Peers   []netip.Addr `toml:"peers" local:"true" doc:"Addresses of the site's nodes, besides those in its plan and its cluster. This node's own may be among them."`
}

func (c config) Validate() error {
	var problems sdk.Problems
	if len(c.Servers) > maxServers {
		problems.Add("servers", "has %d entries, and the limit is %d", len(c.Servers), maxServers)
		return problems
	}
	for i, text := range c.Servers {
		if _, ok := parseServer(text); !ok {
			problems.Add(fmt.Sprint("servers.", i),
				`%q is not one host's name or address, such as "ntp.example.com": leave out any port, scheme or option`, text)
		}
	}
	for i, peer := range c.Peers {
		if !isHost(peer) {
			problems.Add(fmt.Sprint("peers.", i), "must be the address at which the other nodes reach a node")
		}
	}
	return problems.Err()
}

// hostName ends in a label that starts with a letter, so that a mistyped address is not taken for a name.
var hostName = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?\.?$`)

// parseServer returns a server as one word of chrony's config.
func parseServer(text string) (server string, ok bool) {
	const longestName = 253
	text = strings.ToLower(strings.TrimSpace(text))
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().String(), isHost(address)
	}
	return text, len(text) <= longestName && hostName.MatchString(text)
}

func isHost(address netip.Addr) bool {
	return address.Zone() == "" && (address.IsGlobalUnicast() || address.Unmap().Is4() && address.IsLinkLocalUnicast())
}
