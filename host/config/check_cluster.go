package config

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// minHostBits leaves room for the DNS Service, which takes the tenth address.
const minHostBits = 4

func (c *checker) cluster(cluster clusterTable) {
	if cluster.Engine != "" {
		c.name(key{"cluster", "engine"}, cluster.Engine)
	}
	if !isDNSName(cluster.Domain) {
		c.fail(key{"cluster", "domain"}, `%q is not a DNS name in lower case, such as "cluster.local"`, cluster.Domain)
	}
	podsValid := c.subnets("pod_subnet", cluster.PodSubnet.list())
	servicesValid := c.subnets("service_subnet", cluster.ServiceSubnet.list())
	if podsValid && servicesValid {
		c.subnetPair(cluster.PodSubnet.list(), cluster.ServiceSubnet.list())
	}
	if cluster.Endpoint != "" {
		c.endpoint(cluster)
	}
}

func (c *checker) subnets(name string, all sdk.Subnets) bool {
	return !slices.ContainsFunc(all, func(subnet netip.Prefix) bool { return !c.subnet(name, subnet) })
}

func (c *checker) subnet(name string, subnet netip.Prefix) bool {
	at, address := key{"cluster", name}, subnet.Addr()
	switch {
	case !subnet.IsValid():
		c.fail(at, "must not be empty; leave the key out for the default")
	case subnet != subnet.Masked():
		c.fail(at, "%s is an address within a subnet; did you mean %q?", subnet, subnet.Masked())
	case !address.IsGlobalUnicast() || address.Is4In6():
		c.fail(at, "%s is a reserved range; choose a private one", subnet)
	case address.BitLen()-subnet.Bits() < minHostBits:
		c.fail(at, "%s is too small; it must be a /%d or larger", subnet, address.BitLen()-minHostBits)
	default:
		return true
	}
	return false
}

// subnetPair reports a clash at the subnet that the board has changed.
func (c *checker) subnetPair(pods, services sdk.Subnets) {
	blamed, other, subnet, rival := "service_subnet", "pod_subnet", services, pods
	if slices.Equal(services, defaultTables().Cluster.ServiceSubnet.list()) {
		blamed, other, subnet, rival = other, blamed, rival, subnet
	}
	if len(pods) != len(services) || pods[0].Addr().Is4() != services[0].Addr().Is4() {
		c.fail(key{"cluster", blamed}, "%s and %s %s must both be IPv4, both IPv6, or both dual-stack in the same order",
			subnet, other, rival)
		return
	}
	for i := range subnet {
		if subnet[i].Overlaps(rival[i]) {
			c.fail(key{"cluster", blamed}, "%s overlaps %s %s; move one of them", subnet[i], other, rival[i])
		}
	}
}

func (c *checker) endpoint(cluster clusterTable) {
	at := key{"cluster", "endpoint"}
	host, ok := splitHostPort(cluster.Endpoint)
	if !ok || !isHost(host) {
		// The value is not shown, because a URL may carry a password.
		c.fail(at, `must be HOST:PORT, such as "192.168.1.10:6443" or "[fd00::10]:6443"`)
		return
	}
	address, _ := netip.ParseAddr(host) // no subnet contains a name
	for _, subnet := range append(cluster.PodSubnet.list(), cluster.ServiceSubnet.list()...) {
		if subnet.Contains(address) {
			c.fail(at, "%s is inside the cluster's own subnet %s; move one of them", address, subnet)
		}
	}
}

func splitHostPort(address string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return host, err == nil && number > 0
}

// isHost does not take a mistyped address, such as 192.168.1.300, for a name.
func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || (isDNSName(strings.ToLower(host)) && strings.Trim(host, "0123456789.") != "")
}
