package sdk

import (
	"fmt"
	"maps"
	"slices"
)

// Firewall takes contributions of [Ports]. Where no firewall runs, they do nothing.
const Firewall = "firewall"

// Ports are those on which a component, or a pod of its on the host's network, takes connections from other machines.
// Each has a name of lower-case letters, digits and dashes, such as "acme-modbus", which the operator sees.
type Ports map[string]Port

// Port is one port or a range of them, and who may reach it.
type Port struct {
	// Protocol is [TCP] or [UDP].
	Protocol Protocol `json:"protocol"`
	// Number is the port, or the first of the range.
	Number uint16 `json:"number"`
	// Last ends a range that starts at Number. Zero means Number alone.
	Last uint16 `json:"last,omitempty"`
	// From is who may connect. It has no default.
	From Origin `json:"from"`
}

// Protocol is a transport protocol.
type Protocol string

// The protocols of a [Port].
const (
	TCP Protocol = "tcp"
	UDP Protocol = "udp"
)

// Origin says who may connect to a [Port].
type Origin string

const (
	// FromAnywhere admits every machine that can reach the node.
	FromAnywhere Origin = "anywhere"
	// FromSite admits only the site's own nodes.
	FromSite Origin = "site"
)

// Contribution addresses the ports to [Firewall].
func (p Ports) Contribution() Contribution { return Contribute(Firewall, p) }

// Validate refuses a port that leaves open what it is, or who may reach it.
func (p Ports) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		switch port := p[name]; {
		case !dnsLabel.MatchString(name):
			return fmt.Errorf("%q cannot name a port: use lower-case letters, digits and dashes", name)
		case port.Protocol != TCP && port.Protocol != UDP:
			return fmt.Errorf("port %s has the protocol %q: use %q or %q", name, port.Protocol, TCP, UDP)
		case port.Number == 0:
			return fmt.Errorf("port %s has no number: give one from 1 to 65535", name)
		case port.Last != 0 && port.Last < port.Number:
			return fmt.Errorf("port %s ends at %d, before it starts at %d: swap them", name, port.Last, port.Number)
		case port.From != FromAnywhere && port.From != FromSite:
			return fmt.Errorf("port %s is open to %q: use %q or %q", name, port.From, FromAnywhere, FromSite)
		}
	}
	return nil
}
