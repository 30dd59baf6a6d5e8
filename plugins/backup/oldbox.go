package backup

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// silentFile says that the old device has been silent for the whole time in this boot.
	silentFile = runDir + "/silent"
	// heardFactor keeps a spare from taking a reboot of the old device for its end.
	heardFactor = 10
	// knockWithin is ample on a site's network.
	knockWithin = 2 * time.Second
	knockEvery  = 5 * time.Second
)

// whereabouts returns the tags by which a replacement looks for this device.
// It is found at its link-local address even after DHCP has given it another.
func whereabouts(self sdk.NodeFacts) []string {
	options := []string{tag(addressTag, self.Address.String())}
	link, err := net.InterfaceByName(self.Interface)
	if err != nil {
		return options
	}
	subnets, _ := link.Addrs() // the first address will do
	for _, subnet := range subnets {
		prefix, _ := netip.ParsePrefix(subnet.String()) // a bad one is of neither family
		if address := prefix.Addr(); address.Is6() && address.IsLinkLocalUnicast() {
			options = append(options, tag(addressTag, address.String()))
		}
	}
	return append(options, tag(hardwareTag, link.HardwareAddr.String()))
}

// awaitOldBox returns once the device that made a backup has not answered for this long.
func (n node) awaitOldBox(ctx context.Context, host *sdk.Host, head snapshot, silence time.Duration) error {
	s, err := readState(ctx, host)
	if s.HeardOldBox {
		silence *= heardFactor
	}
	for since := time.Now(); err == nil; {
		var waitingFor string
		if at := n.findOldBox(ctx, head); at != "" {
			since, silence = time.Now(), n.Silence*heardFactor
			waitingFor = fmt.Sprintf("node %s, which runs at %s, to be switched off: this blank device then restores its backup",
				head.Hostname, at)
			if !s.HeardOldBox {
				s.HeardOldBox, err = true, updateState(ctx, host, func(s *state) { s.HeardOldBox = true })
			}
		} else if time.Since(since) >= silence {
			return ctx.Err()
		} else {
			waitingFor = fmt.Sprintf("node %s to stay silent for %s, before this blank device restores its backup",
				head.Hostname, silence)
		}
		err = cmp.Or(err, host.Progress.Report(ctx, waitingFor, waitingFor),
			retry.Sleep(ctx, min(knockEvery, max(silence/4, knockEvery/20))))
	}
	return err
}

// findOldBox returns an address that answers with a certificate for the node's name or from its card, or "".
// Those tell it from another device that has been given its address. Nothing is sent, so no certificate is verified.
func (n node) findOldBox(ctx context.Context, head snapshot) string {
	ctx, cancel := context.WithTimeout(ctx, knockWithin)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	hardware := head.value(hardwareTag)
	// The kernel would take an answer for good for most of a minute.
	for _, neighbour := range neighboursWith(hardware) {
		_ = netlink.NeighDel(&neighbour) // if it stays, the device counts as running for that much longer
	}
	addresses := reachableForms(head.values(addressTag))
	answers := make([]string, len(addresses)*len(n.ports))
	var knocks sync.WaitGroup
	for i := range answers {
		// All at once, since a port that a firewall closes takes the whole time.
		knocks.Go(func() {
			address, port := addresses[i/len(n.ports)], n.ports[i%len(n.ports)]
			conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, port).String())
			if err != nil {
				return
			}
			if conn.(*tls.Conn).ConnectionState().PeerCertificates[0].VerifyHostname(head.Hostname) == nil {
				answers[i] = address.String()
			}
			_ = conn.Close() // nothing was written
		})
	}
	knocks.Wait()
	// The firewall hides the kubelet from strangers, and a node runs its pods while its API is down.
	// But the knocks have had the kernel ask for its card.
	for _, neighbour := range neighboursWith(hardware) {
		answers = append(answers, neighbour.IP.String())
	}
	return cmp.Or(answers...)
}

// neighboursWith returns the kernel's entries for a card that has answered. It has none for
// one of this device's own, which is the old device's if only the disk was replaced.
func neighboursWith(hardware string) []netlink.Neigh {
	const answered = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY | netlink.NUD_PROBE
	links, _ := net.Interfaces() // without them, the card is another device's
	isOwn := func(link net.Interface) bool { return link.HardwareAddr.String() == hardware }
	if hardware == "" || slices.ContainsFunc(links, isOwn) {
		return nil
	}
	neighbours, _ := netlink.NeighList(0, netlink.FAMILY_ALL) // without them, only the ports count
	return slices.DeleteFunc(neighbours, func(neighbour netlink.Neigh) bool {
		return neighbour.State&answered == 0 || neighbour.HardwareAddr.String() != hardware
	})
}

// reachableForms has a link-local address once for each of this device's links.
func reachableForms(texts []string) (addresses []netip.Addr) {
	links, _ := net.Interfaces() // without them, the other addresses remain
	for _, text := range texts {
		address, err := netip.ParseAddr(text)
		if err != nil {
			continue
		} else if !address.Is6() || !address.IsLinkLocalUnicast() {
			addresses = append(addresses, address)
			continue
		}
		for _, link := range links {
			if link.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
				addresses = append(addresses, address.WithZone(link.Name))
			}
		}
	}
	return addresses
}
