package coreaddons

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// A query that is sent before kube-proxy has its rules is lost, so the first
// tries are brief. Once DNS has worked, a slow answer is no reason for alarm.
const (
	firstAnswerWithin = 250 * time.Millisecond
	laterAnswerWithin = 2 * time.Second
	laterTries        = 3
)

type lookup struct {
	cluster sdk.ClusterConfig
	// worked needs no lock: calls for one component never overlap.
	worked bool
}

// LookupComponent provides cluster-dns. It proves the Service proxy, the pod
// network and the DNS server together.
func LookupComponent(cluster sdk.ClusterConfig, needs ...string) sdk.Component {
	return sdk.Component{
		Name: "dns-lookup", Provides: []string{sdk.ClusterDNS}, Needs: needs, Check: (&lookup{cluster: cluster}).check,
	}
}

func (l *lookup) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	// This also has the host look again when CoreDNS's pods change. The cluster may have another server.
	servers := sdk.DeploymentReady(kubeobject.SystemNamespace, CoreDNSName)
	if _, err := host.Kube.Get(ctx, servers.Object); !errors.Is(err, sdk.ErrNotFound) {
		if status, err := host.Kube.Check(ctx, servers); !status.Ready {
			return status, err
		}
	}
	server := netip.AddrPortFrom(l.cluster.DNSAddress(), 53)
	tries, within := 1, firstAnswerWithin
	if l.worked {
		tries, within = laterTries, laterAnswerWithin
	}
	for range tries {
		if l.worked = l.resolves(ctx, server, within) == nil; l.worked {
			return sdk.Ready().WithRecheck(plan.WhileReady), nil
		}
	}
	return sdk.Waiting("a look-up through the DNS Service at %s to work",
		server.Addr()).WithRecheck(plan.WhileWaiting), nil
}

// resolves asks for the one name whose answer is known.
func (l *lookup) resolves(ctx context.Context, server netip.AddrPort, within time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, server.String())
	}}
	wanted, family := l.cluster.APIAddress(), "ip4"
	if wanted.Is6() {
		family = "ip6"
	}
	found, err := resolver.LookupNetIP(ctx, family, "kubernetes.default.svc."+l.cluster.Domain+".")
	if err == nil && !slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap() == wanted }) {
		return fmt.Errorf("the answer was %s", found)
	}
	return err
}
