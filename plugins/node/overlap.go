package node

import (
	"fmt"
	"net/netip"
)

// overlaps names the node's networks that the cluster's subnets hide. It is no
// reason to stop: such a node works for itself, and may have been moved here.
func (a *addresses) overlaps(now choice) (warnings []string) {
	for _, link := range now.links {
		if !a.mayUse(link.Name) && !link.defaultRoute {
			continue
		}
		for _, lan := range link.subnets {
			key, subnet := a.subnetOver(lan)
			// A pod network of the user's own may put its range on an interface of any name.
			mayBePods := key == "pod_subnet" && link.kind != "device" &&
				!link.defaultRoute && link.Name != now.Interface
			if key == "" || lan.IsSingleIP() || mayBePods {
				continue
			}
			warnings = append(warnings, fmt.Sprintf("the network %s of interface %s overlaps cluster.%s %s, "+
				`so machines on it may be out of reach: renumber it, or choose another %[3]s and run "keelson reset"`,
				lan, link.Name, key, subnet))
		}
	}
	return warnings
}

func (a *addresses) subnetOver(lan netip.Prefix) (key string, subnet netip.Prefix) {
	switch cluster := a.board.Cluster; {
	case cluster.ServiceSubnet.Overlaps(lan):
		return "service_subnet", cluster.ServiceSubnet
	case cluster.PodSubnet.Overlaps(lan):
		return "pod_subnet", cluster.PodSubnet
	}
	return "", netip.Prefix{}
}
