package firewall

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// opening is a hole in the firewall.
type opening struct {
	// For names what has asked for it. It is never part of a rule.
	For   string    `json:"for"`
	Ports portRange `json:"ports"`
	// At, if set, is the only address of the node at which the ports are open.
	At netip.Prefix `json:"at,omitzero"`

	Anywhere bool           `json:"anywhere,omitempty"`
	Site     bool           `json:"site,omitempty"`
	Subnets  []netip.Prefix `json:"subnets,omitempty"`
}

func declaredOpenings(ports sdk.Ports) (all []opening) {
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		p := ports[name]
		all = append(all, opening{
			For: name, Ports: portRange{p.Protocol, p.Number, max(p.Number, p.Last)},
			Anywhere: p.From == sdk.FromAnywhere, Site: p.From == sdk.FromSite,
		})
	}
	return all
}

// portRange is written as 22/tcp or 5000-5010/udp.
type portRange struct {
	Protocol    sdk.Protocol
	First, Last uint16
}

var rangeForm = regexp.MustCompile(`^\s*(\d+)\s*(?:-\s*(\d+)\s*)?/\s*(tcp|udp|sctp)\s*$`)

// UnmarshalText takes the protocol in either case.
func (r *portRange) UnmarshalText(text []byte) error {
	parts := rangeForm.FindStringSubmatch(strings.ToLower(string(text)))
	if parts == nil {
		return errors.New("give a port or a range and its protocol, such as 22/tcp or 5000-5010/udp")
	} else if parts[2] == "" {
		parts[2] = parts[1]
	}
	first, firstErr := strconv.ParseUint(parts[1], 10, 16)
	last, lastErr := strconv.ParseUint(parts[2], 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 {
		return errors.New("a port is a number from 1 to 65535")
	} else if last < first {
		return errors.New("the range ends before it starts: swap the numbers")
	}
	*r = portRange{sdk.Protocol(parts[3]), uint16(first), uint16(last)}
	return nil
}

// MarshalText is the reverse of UnmarshalText.
func (r portRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r portRange) String() string { return r.numbers() + "/" + string(r.Protocol) }

func (r portRange) numbers() string {
	if r.First == r.Last {
		return fmt.Sprint(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

func (r portRange) contains(other portRange) bool {
	return r.Protocol == other.Protocol && r.First <= other.First && other.Last <= r.Last
}
