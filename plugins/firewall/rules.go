package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/firewalltable"
	"keelson.dev/keelson/plugins/internal/knock"
)

// skeleton makes the table if need be, and takes its rules away. The sets, which traffic fills, keep their elements.
// No chain drops by its policy, so one that someone flushes does not cut the node off.
// Sets are declared with typeof. One that nft 1.1 makes with a plain type crashes nft 1.0.6, which reads every table,
// and with it an older kube-proxy.
const skeleton = `table inet %[1]s {
	set knocked-ip { typeof ip saddr; size 1024; flags dynamic, timeout; timeout 2m; }
	set knocked-ip6 { typeof ip6 saddr; size 1024; flags dynamic, timeout; timeout 2m; }
	set asked { typeof udp sport . udp dport; size 4096; flags dynamic, timeout; timeout 10s; }
	chain prerouting { type filter hook prerouting priority mangle; policy accept; }
	chain input { type filter hook input priority filter; policy accept; }
	chain output { type filter hook output priority filter; policy accept; }
	chain site { }
}
flush table inet %[1]s
`

// script is one transaction for nft. Nothing reaches it but numbers, addresses and checked names of interfaces.
func (p policy) script() []byte {
	text := fmt.Appendf(nil, skeleton, firewalltable.Name)
	add := func(chain string, rules ...string) {
		for _, rule := range rules {
			text = fmt.Appendf(text, "add rule inet %s %s %s\n", firewalltable.Name, chain, rule)
		}
	}
	add("prerouting", p.preroutingRules()...)
	add("input", p.inputRules()...)
	add("site", p.siteRules()...)
	// conntrack cannot match the answer to such a question, which comes from another address than it went to.
	add("output", "meta l4proto udp fib daddr type { broadcast, multicast } update @asked { udp dport . udp sport }")
	return text
}

// unfiltered starts both chains. Pods are known by their interface, since anyone can forge their addresses.
func (p policy) unfiltered() []string {
	rules := []string{"ct state established,related accept", `iif "lo" accept`}
	for _, name := range slices.Concat([]string{"cni0", "flannel*"}, p.trusted) {
		rules = append(rules, fmt.Sprintf("iifname %q accept", name))
	}
	return rules
}

// peersPods matches the addresses of other nodes' pods.
func (p policy) peersPods(rest string) []string { return perFamily("saddr", p.nodes.PodRanges, rest) }

// preroutingRules keep the LAN from using the node as a router to pods and cluster IPs, and from posing as a pod.
// They come before kube-proxy translates a destination, and let all else pass, such as a bridged machine's traffic.
func (p policy) preroutingRules() []string {
	if p.leftOpen != "" || p.foreignPods || len(p.podSubnets) == 0 {
		return nil
	}
	return slices.Concat(
		p.unfiltered(),
		perFamily("saddr", p.site, "accept"),
		// They are routed, if the way to them leaves by the interface that they come in on.
		p.peersPods("fib saddr . iif oif exists accept"),
		// Without masquerading, a pod's call to another node goes by the LAN, and only the answer by the tunnel.
		p.peersPods("meta l4proto tcp fib daddr type local accept"),
		perFamily("saddr", p.podSubnets, "counter drop"),
		// The node's own address may well be in the Service subnet, which is large.
		[]string{"fib daddr type { local, broadcast } accept"},
		perFamily("daddr", slices.Concat(p.podSubnets, p.serviceSubnets), "counter drop"),
	)
}

func (p policy) inputRules() []string {
	rules := slices.Concat(p.unfiltered(), p.foreignPodRules(), p.knockRules(), []string{
		"meta l4proto { icmp, igmp, ipv6-icmp } accept",
		"meta nfproto ipv4 udp sport 67 udp dport 68 accept",
		"ip6 saddr fe80::/10 udp dport 546 accept",
		"udp sport . udp dport @asked accept",
	})
	for _, o := range p.declared {
		rules = append(rules, o.rules()...)
	}
	rules = slices.Concat(rules, perFamily("saddr", p.site, "jump site"),
		[]string{"ip saddr @knocked-ip jump site", "ip6 saddr @knocked-ip6 jump site"},
		// Only TCP, in which a forger never sees the answer that it needs to go on.
		p.peersPods("meta l4proto tcp jump site"))
	// These come before the workloads', so that no Service or pod can open etcd or the kubelet.
	for _, o := range p.declared {
		if !o.Anywhere {
			rules = append(rules, o.match()+" counter drop")
		}
	}
	if p.leftOpen != "" {
		return rules
	}
	rules = append(rules, "ct status dnat accept")
	for _, o := range p.workloads {
		rules = append(rules, o.rules()...)
	}
	return append(rules, "counter drop")
}

// foreignPodRules go by the kind of interface, as its name could be any.
func (p policy) foreignPodRules() []string {
	if !p.foreignPods || !interfaceName.MatchString(p.lan) {
		return nil
	}
	const kinds = `{ "bridge", "geneve", "ip6tnl", "ipip", "netkit", "openvswitch", "veth", "vxlan", "wireguard" }`
	return perFamily("saddr", p.podSubnets, fmt.Sprintf("iifname != %q meta iifkind %s accept", p.lan, kinds))
}

func (p policy) knockRules() (rules []string) {
	if p.code == nil {
		return nil
	}
	for _, family := range []string{"ip", "ip6"} {
		// The code follows UDP's header of 64 bits.
		rules = append(rules, fmt.Sprintf("udp dport %d @th,64,128 0x%x update @knocked-%s { %[3]s saddr } drop",
			knock.Port, p.code[:], family))
	}
	return rules
}

func (p policy) siteRules() []string {
	// What has no ports to declare, such as the tunnels of other pod networks.
	rules := []string{"meta l4proto != { tcp, udp, sctp } accept"}
	for _, o := range slices.Concat(p.declared, p.workloads) {
		if o.Site {
			rules = append(rules, o.match()+" accept")
		}
	}
	return rules
}

// rules admit all of an opening's sources but the site.
func (o opening) rules() []string {
	if o.Anywhere {
		return []string{o.match() + " accept"}
	}
	return perFamily("saddr", o.Subnets, o.match()+" accept")
}

func (o opening) match() string {
	ports := fmt.Sprintf("%s dport %s", o.Ports.Protocol, o.Ports.numbers())
	if o.At.IsValid() {
		return perFamily("daddr", []netip.Prefix{o.At}, ports)[0]
	}
	return ports
}

// perFamily returns a rule for each IP family that is among the subnets. field is saddr or daddr.
func perFamily(field string, subnets []netip.Prefix, rest string) (rules []string) {
	for _, family := range []string{"ip", "ip6"} {
		var elements []string
		for _, subnet := range subnets {
			if subnet.Addr().Is4() == (family == "ip") {
				elements = append(elements, subnet.String())
			}
		}
		if len(elements) > 0 {
			rules = append(rules, fmt.Sprintf("%s %s { %s } %s", family, field, strings.Join(elements, ", "), rest))
		}
	}
	return rules
}
