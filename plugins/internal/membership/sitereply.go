package membership

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// admitBlank is Remote.admit for a node whose disk has nothing of the site's cluster. Meanwhile
// it tells the founder so or, if it is the founder, listens for that from the others.
func (l *Lifecycle) admitBlank(ctx context.Context, host *sdk.Host, remote *Remote) ([]netip.Addr, error) {
	if l.Site.Founder {
		return l.admitFounder(ctx, host, remote)
	}
	// An invitation, a departure and an unfinished join each show that there has been a cluster.
	if left, err := l.HasLeft(host); left || err != nil || !l.Site.Given() || l.Site.Expires != "" ||
		l.JoinMayRollBack(host) {
		return remote.admit(ctx, host)
	}
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	telling, stop := context.WithCancel(ctx)
	defer stop()
	asked := make(chan struct{})
	var teller sync.WaitGroup
	teller.Go(func() {
		for {
			if err := l.sayBlank(telling, node, remote); err != nil {
				host.Log.Trace("no founder has taken this node's reply", "cause", err)
			}
			select {
			case <-asked:
				return
			case <-time.After(plan.AskPeersEvery):
			}
		}
	})
	servers, cause := remote.admit(ctx, host)
	if close(asked); !errors.Is(cause, errSilence) {
		stop()
	}
	teller.Wait()
	return servers, cause
}

func (l *Lifecycle) sayBlank(ctx context.Context, node sdk.NodeFacts, remote *Remote) error {
	founder, err := findFounder(ctx, l.Site, node, remote)
	if err != nil {
		return err
	}
	var template *x509.Certificate
	name, header := l.plannedName(node), http.Header{}
	if len(l.Site.Authorities) > 0 {
		template = &x509.Certificate{
			Subject:     pkix.Name{CommonName: blankMember + name},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
	} else {
		header.Set("Authorization", "Bearer "+string(l.Site.Token))
	}
	config, err := pollTLS(l.Site, template)
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: config, DialContext: (&net.Dialer{Timeout: connectWithin}).DialContext}
	target := url.URL{Scheme: "https", Host: netip.AddrPortFrom(founder, pollPort).String(), Path: blankPath + name}
	_, err = engine.Exchange(ctx, transport, http.MethodPost, target.String(), header, nil)
	return err
}

// findFounder asks every host on the node's link, and the addresses that the drop-in has.
func findFounder(ctx context.Context, s bootstrap.Site, node sdk.NodeFacts, remote *Remote) (netip.Addr, error) {
	question, err := founderQuestion(s)
	if err != nil {
		return netip.Addr{}, err
	}
	// The source address also chooses the link.
	socket, err := net.ListenUDP(udpFor(node.Address), net.UDPAddrFromAddrPort(netip.AddrPortFrom(node.Address, 0)))
	if err != nil {
		return netip.Addr{}, err
	}
	defer func() { _ = socket.Close() }()
	ask := func(addresses []netip.Addr) {
		for _, address := range addresses {
			// Some have no route, or are of the other family.
			_, _ = socket.WriteToUDPAddrPort([]byte(question), netip.AddrPortFrom(address.Unmap(), pollPort))
		}
	}
	ask(append(slices.Clone(remote.peers), allHosts(node)))
	ask(remote.endpointAddresses(ctx))
	ctx, cancel := context.WithTimeout(ctx, plan.AskPeersEvery)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	answer := make([]byte, maxDatagram)
	size, err := socket.Read(answer)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("none has answered on UDP port %d", pollPort)
	}
	return netip.ParseAddr(string(answer[:size]))
}

// allHosts is the group that every host is in, and that switches pass on unasked.
func allHosts(node sdk.NodeFacts) netip.Addr {
	if node.Address.Is4() {
		return netip.AddrFrom4([4]byte{224, 0, 0, 1})
	}
	return netip.IPv6LinkLocalAllNodes().WithZone(node.Interface)
}

// endpointAddresses may be those of a lone control plane itself.
func (r *Remote) endpointAddresses(ctx context.Context) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, connectWithin)
	defer cancel()
	name, _, _ := net.SplitHostPort(r.endpoint)                      // the host has checked it
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name) // the link is asked all the same
	return addresses
}
