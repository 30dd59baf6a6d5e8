package kubevip

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

type config struct {
	addon.Config
	Address   netip.Addr     `toml:"address" doc:"The floating address of the Kubernetes API. By default, the address in cluster.endpoint. Set it if the endpoint is a name."`
	Interface string         `toml:"interface" local:"true" doc:"The network interface on which addresses are announced. By default, the node's own."`
	Ranges    []addressRange `toml:"ranges" doc:"Addresses for Services of the type LoadBalancer, each as FIRST-LAST or a subnet. By default there are none."`
	TokenWait time.Duration  `toml:"token_wait" local:"true" doc:"How long kube-vip's first start waits for its own service account token, before it starts with the engine's credential instead."`
}

// addressRange includes both ends.
type addressRange struct{ first, last netip.Addr }

func (r addressRange) String() string { return r.first.String() + "-" + r.last.String() }

func (r addressRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r *addressRange) UnmarshalText(text []byte) error {
	if subnet, err := netip.ParsePrefix(string(text)); err == nil {
		if *r = rangeOf(subnet); subnet.Addr().Is4() && subnet.Bits() < 31 {
			r.first, r.last = r.first.Next(), r.last.Prev() // not the subnet's own address, nor its broadcast
		}
		return nil
	}
	first, last, _ := strings.Cut(string(text), "-")
	r.first, _ = netip.ParseAddr(first) // an invalid one is refused below
	r.last, _ = netip.ParseAddr(last)
	if !r.first.IsValid() || r.first.BitLen() != r.last.BitLen() || r.last.Less(r.first) {
		return fmt.Errorf(`%q is not a range: write "192.0.2.10-192.0.2.20" or "192.0.2.32/28"`, text)
	}
	return nil
}

func rangeOf(subnet netip.Prefix) addressRange {
	first := subnet.Masked().Addr()
	bytes := first.AsSlice()
	for bit := subnet.Bits(); bit < first.BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes) // it has first's length
	return addressRange{first, last}
}

func (r addressRange) overlaps(other addressRange) bool {
	return !r.last.Less(other.first) && !other.last.Less(r.first)
}

// resolve fills in the address from the board, and checks the two together.
func (c *config) resolve(cluster sdk.ClusterConfig) error {
	var problems sdk.Problems
	host, port, _ := net.SplitHostPort(cluster.Endpoint) // the host has checked it, and it may be empty
	endpoint, notAnAddress := netip.ParseAddr(host)
	switch {
	case c.Address.IsValid():
	case notAnAddress == nil:
		c.Address = endpoint
	case host != "" && len(c.Ranges) == 0:
		problems.Add("address", "is needed, since cluster.endpoint is a name: set it to what %s resolves to", host)
	}
	if c.Address.IsValid() && c.Address == endpoint && port != apiPort {
		problems.Add("address", "is the address of the API servers themselves, so cluster.endpoint must have the port %s",
			apiPort)
	}
	taken := map[string]addressRange{
		"cluster.pod_subnet": rangeOf(cluster.PodSubnet), "cluster.service_subnet": rangeOf(cluster.ServiceSubnet),
	}
	if cluster.SecondaryPodSubnet.IsValid() {
		taken["the second cluster.pod_subnet"] = rangeOf(cluster.SecondaryPodSubnet)
		taken["the second cluster.service_subnet"] = rangeOf(cluster.SecondaryServiceSubnet)
	}
	claim := func(key string, r addressRange) {
		if !r.first.IsGlobalUnicast() || !r.last.IsGlobalUnicast() {
			problems.Add(key, "must be unicast, on the nodes' network")
		}
		for owner, other := range taken {
			if r.overlaps(other) {
				problems.Add(key, "overlaps %s: choose addresses that nothing else has", owner)
			}
		}
		taken[key] = r
	}
	if c.Address.IsValid() {
		claim("address", addressRange{c.Address, c.Address})
	}
	for i, r := range c.Ranges {
		claim(fmt.Sprint("ranges.", i), r)
	}
	return problems.Err()
}

func (c config) announces(address netip.Addr) bool {
	return address == c.Address || slices.ContainsFunc(c.Ranges, addressRange{address, address}.overlaps)
}

func (c config) idle() bool { return !c.Address.IsValid() && len(c.Ranges) == 0 }
