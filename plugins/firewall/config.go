package firewall

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// config is each node's own.
type config struct {
	Ports             map[string]boardPort `toml:"ports" local:"true" doc:"Further ports to open, each under a name of your choice."`
	Site              []network            `toml:"site" local:"true" doc:"Addresses and subnets to treat like the site's own nodes. They reach etcd, the kubelet, and pods and Services at their cluster addresses."`
	TrustedInterfaces []string             `toml:"trusted_interfaces" local:"true" doc:"Interfaces on which nothing is filtered, such as a VPN's. A * at the end matches any text."`
	CloseAfterUpgrade bool                 `toml:"close_after_upgrade" local:"true" doc:"Whether undeclared ports are also closed on a device that ran before it had the firewall. Set it once ports has all that your image needs."`
}

type boardPort struct {
	Port portRange `toml:"port" doc:"The port or range, and its protocol, such as 22/tcp or 5000-5010/udp."`
	From []source  `toml:"from" doc:"Who may connect: anywhere, site, addresses and subnets. The default is anywhere, and an empty list admits nobody."`
}

// maxEntries keeps the rules, which a new connection passes one by one, few.
const maxEntries = 256

var interfaceName = regexp.MustCompile(`^[\w.-]{1,15}$|^[\w.-]{1,14}\*$`)

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	limit := func(count int, path ...string) {
		if count > maxEntries {
			problems = append(problems, sdk.Problem{
				Path: path, Message: fmt.Sprintf("has %d entries, and the limit is %d: use ranges or subnets", count, maxEntries),
			})
		}
	}
	limit(len(c.Ports), "ports")
	limit(len(c.Site), "site")
	limit(len(c.TrustedInterfaces), "trusted_interfaces")
	for _, name := range slices.Sorted(maps.Keys(c.Ports)) {
		limit(len(c.Ports[name].From), "ports", name, "from")
		if c.Ports[name].Port.First == 0 {
			problems = append(problems, sdk.Problem{Path: []string{"ports", name}, Message: `needs a port, such as port = "22/tcp"`})
		}
	}
	for i, name := range c.TrustedInterfaces {
		if !interfaceName.MatchString(name) {
			problems.Add(fmt.Sprint("trusted_interfaces.", i), "%q is not an interface's name, such as wg0 or tun*", name)
		}
	}
	return problems.Err()
}

func (c config) openings() (all []opening) {
	for _, name := range slices.Sorted(maps.Keys(c.Ports)) {
		o := opening{For: "plugins.firewall.ports." + name, Ports: c.Ports[name].Port, Anywhere: c.Ports[name].From == nil}
		for _, from := range c.Ports[name].From {
			o.Anywhere, o.Site = o.Anywhere || from.origin == sdk.FromAnywhere, o.Site || from.origin == sdk.FromSite
			if from.origin == "" {
				o.Subnets = append(o.Subnets, from.subnet.Prefix)
			}
		}
		all = append(all, o)
	}
	return all
}

// network is a subnet, or a single address.
type network struct{ netip.Prefix }

var errNoNetwork = errors.New("give an address or a subnet, such as 192.0.2.7 or 192.0.2.0/24")

// UnmarshalText refuses 192.0.2.7/24, which may mean either.
func (n *network) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(typed); err == nil && address.Zone() == "" {
		n.Prefix = single(address)
		return nil
	}
	subnet, err := netip.ParsePrefix(typed)
	if err != nil || subnet.Addr().Is4In6() {
		return errNoNetwork
	} else if subnet != subnet.Masked() {
		return fmt.Errorf("give %s for the one address, or %s for its subnet", subnet.Addr(), subnet.Masked())
	}
	n.Prefix = subnet
	return nil
}

func single(address netip.Addr) netip.Prefix {
	return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
}

// source is an origin or, if that is empty, a network.
type source struct {
	origin sdk.Origin
	subnet network
}

// UnmarshalText reads an entry of "from".
func (s *source) UnmarshalText(text []byte) error {
	origin := sdk.Origin(strings.ToLower(strings.TrimSpace(string(text))))
	if origin == sdk.FromAnywhere || origin == sdk.FromSite {
		s.origin = origin
		return nil
	}
	err := s.subnet.UnmarshalText(text)
	if errors.Is(err, errNoNetwork) {
		return fmt.Errorf("%w, or %q or %q", err, sdk.FromSite, sdk.FromAnywhere)
	}
	return err
}
