package membership

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/errkind"
)

// connectWithin gives up on a node that is off. It is ample on a site's network.
const connectWithin = 2 * time.Second

// errSilence means that no API server answered at all.
var errSilence = errors.New("silence")

// errOtherCluster means that one answered which this node does not trust.
var errOtherCluster = errors.New("a different cluster")

// Remote is the cluster's API, for a node that the host's client cannot serve:
// one that has not joined yet, or is leaving.
type Remote struct {
	site     bootstrap.Site
	keys     bootstrap.Authorities
	endpoint string
	peers    []netip.Addr
	servers  []string
	tls      *tls.Config
}

// NewRemote asks at the endpoint, which may be empty, and at the site's peers
// and these. Given the cluster's keys it signs its own way in, and else shows the token.
func NewRemote(
	site bootstrap.Site, keys bootstrap.Authorities, endpoint string, peers []netip.Addr,
) (r *Remote, err error) {
	r = &Remote{
		site: site, keys: keys, endpoint: endpoint, peers: sortedSet(site.Peers, peers), tls: bootstrap.Trusting(site.CA),
	}
	if endpoint != "" {
		r.servers = []string{endpoint}
	}
	for _, peer := range r.peers {
		r.servers = append(r.servers, netip.AddrPortFrom(peer, controlplane.APIPort).String())
	}
	if len(keys) > 0 {
		r.tls, err = keys.ClientTLS(bootstrap.ClusterCA)
	}
	return r, err
}

// sortedSet merges lists of addresses.
func sortedSet(lists ...[]netip.Addr) []netip.Addr {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(lists...)), netip.Addr.Compare))
}

func (r *Remote) String() string { return strings.Join(r.servers, " or ") }

// Find asks all the servers at once, and keeps to the first that answers well.
func (r *Remote) Find(ctx context.Context, path string) (sdk.Object, error) {
	type result struct {
		server string
		object sdk.Object
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result, len(r.servers))
	for _, server := range r.servers {
		go func() {
			object, err := r.ask(ctx, server, http.MethodGet, path, nil)
			results <- result{server, object, err}
		}()
	}
	cause := errkind.Mark(fmt.Errorf("the cluster to answer at %s", r), errSilence)
	for range r.servers {
		got := <-results
		if got.err == nil {
			r.servers = []string{got.server}
			return got.object, nil
		} else if explained := r.explain(got.server, got.err); explained != nil {
			cause = explained
		}
	}
	return nil, cause
}

// explain says what to wait for after an answer, and is nil if there was none.
func (r *Remote) explain(server string, err error) error {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, refused := errors.AsType[engine.StatusError](err)
	switch {
	case untrusted && !r.site.Given():
		return errkind.Mark(fmt.Errorf(`a drop-in for the cluster that answers at %s: run "keelson cluster invite" there`,
			server), errOtherCluster)
	case untrusted:
		return errkind.Mark(fmt.Errorf("the cluster that the drop-in pins: the one at %s has another CA", server),
			errOtherCluster)
	case unverified:
		return fmt.Errorf("a certificate that is valid for %s, by this node's clock: %w", server, err)
	case refused && refusal.Code == http.StatusUnauthorized && len(r.keys) == 0:
		expiry := ""
		if r.site.Expires != "" {
			expiry = " (its life ends at " + r.site.Expires + ")"
		}
		return fmt.Errorf(`the cluster to accept token %s%s; if it has expired or was revoked, `+
			`"keelson cluster invite" prints a new drop-in`, r.site.Token.ID(), expiry)
	case refused:
		return fmt.Errorf("the cluster at %s to be ready for a new node: it answers %d %s",
			server, refusal.Code, http.StatusText(refusal.Code))
	}
	return nil
}

// Do follows a successful Find.
func (r *Remote) Do(ctx context.Context, method, path string, body sdk.Object) (sdk.Object, error) {
	return r.ask(ctx, r.servers[0], method, path, body)
}

func (r *Remote) ask(ctx context.Context, server, method, path string, body sdk.Object) (answer sdk.Object, err error) {
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if len(r.keys) == 0 && r.site.Token != "" {
		header.Set("Authorization", "Bearer "+string(r.site.Token))
	}
	transport := &http.Transport{TLSClientConfig: r.tls, DialContext: (&net.Dialer{Timeout: connectWithin}).DialContext}
	if data, err = engine.Exchange(ctx, transport, method, "https://"+server+path, header, data); err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}

// findEtcd notices a cluster whose API is down for lack of quorum.
func (r *Remote) findEtcd(ctx context.Context) (netip.Addr, bool) {
	for _, peer := range r.peers {
		if r.etcdRuns(ctx, peer) {
			return peer, true
		}
	}
	return netip.Addr{}, false
}

const apiServersPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"

// admit returns the other control planes' addresses if this node can join them,
// and else what it has to wait for.
func (r *Remote) admit(ctx context.Context, host *sdk.Host) ([]netip.Addr, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	servers, err := r.apiServers(ctx, node.Address)
	if err != nil {
		return nil, err
	}
	network, err := sdk.Contributed[cni.Choice](ctx, host, sdk.PodNetwork)
	if err != nil || !network.NeedsOneLink() {
		return servers, err
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	return servers, requireOneLink(own, servers)
}

// apiServers lists the addresses of those that the cluster has now.
func (r *Remote) apiServers(ctx context.Context, except netip.Addr) ([]netip.Addr, error) {
	slice, err := r.Find(ctx, apiServersPath)
	if err != nil {
		return nil, err
	}
	var servers []netip.Addr
	for _, endpoint := range slice.Objects("endpoints") {
		for _, text := range endpoint.Strings("addresses") {
			if address, err := netip.ParseAddr(text); err == nil && address != except {
				servers = append(servers, address)
			}
		}
	}
	if len(servers) == 0 {
		return nil, fmt.Errorf("the cluster at %s to list an API server other than this node", r)
	}
	return sortedSet(servers), nil
}

func requireOneLink(own []net.Addr, peers []netip.Addr) error {
	for _, peer := range peers {
		if !slices.ContainsFunc(own, func(a net.Addr) bool {
			subnet, ok := a.(*net.IPNet)
			return ok && subnet.Contains(peer.AsSlice())
		}) {
			return fmt.Errorf("a pod network that reaches %s: "+
				"the bridge joins only nodes of one subnet, so enable [plugins.flannel] on every node", peer)
		}
	}
	return nil
}

// Authorities returns the cluster's keys. It follows a successful Find.
func (r *Remote) Authorities(ctx context.Context) (bootstrap.Authorities, error) {
	if len(r.keys) > 0 {
		return r.keys, nil
	}
	secret, err := r.Do(ctx, http.MethodGet, jointoken.InvitationPath(r.site.Token), nil)
	if err != nil {
		return nil, fmt.Errorf("fetch the cluster's authorities: %w", err)
	}
	keys, err := jointoken.Unseal(secret, r.site.Key)
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	return keys, keys.Verify(r.site.CA)
}
