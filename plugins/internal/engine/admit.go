package engine

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	apiServersPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
	secretsPath    = "/api/v1/namespaces/" + systemNamespace + "/secrets/"
)

// Admit returns the other control planes' addresses if this node can join them,
// and else what it has to wait for.
func (r *Remote) Admit(ctx context.Context, host *sdk.Host) ([]netip.Addr, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	servers, err := r.APIServers(ctx, node.Address)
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

// APIServers lists the addresses of those that the cluster has now.
func (r *Remote) APIServers(ctx context.Context, except netip.Addr) ([]netip.Addr, error) {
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
	return SortedSet(servers), nil
}

func requireOneLink(own []net.Addr, peers []netip.Addr) error {
	for _, peer := range peers {
		if !slices.ContainsFunc(own, func(a net.Addr) bool {
			subnet, ok := a.(*net.IPNet)
			return ok && subnet.Contains(peer.AsSlice())
		}) {
			return fmt.Errorf("a pod network that reaches %s: the bridge joins only nodes of one subnet, so enable [plugins.flannel] on every node", peer)
		}
	}
	return nil
}

// Authorities returns the cluster's keys. It follows a successful Find.
func (r *Remote) Authorities(ctx context.Context) (bootstrap.Authorities, error) {
	if len(r.keys) > 0 {
		return r.keys, nil
	}
	secret, err := r.Do(ctx, http.MethodGet, secretsPath+invitationName(r.site.Token.ID()), nil)
	if err != nil {
		return nil, fmt.Errorf("fetch the cluster's authorities: %w", err)
	}
	keys, err := bootstrap.Unseal([]byte(secretValue(secret, sealedKey)), r.site.Key)
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	return keys, keys.Verify(r.site.CA)
}

func secretValue(secret sdk.Object, key string) string {
	value, _ := base64.StdEncoding.DecodeString(secret.String("data", key)) // the API server wrote it
	return string(value)
}

// DeleteNode takes a leaving node's Node away, if the API answers.
func (r *Remote) DeleteNode(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := r.Find(ctx, apiServersPath)
	if err == nil {
		_, err = r.Do(ctx, http.MethodDelete, "/api/v1/nodes/"+name, nil)
	}
	return sdk.IgnoreNotFound(err)
}
