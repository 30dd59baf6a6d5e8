// Package proxy sends the device's own downloads through a management proxy.
package proxy

import (
	"context"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
)

// importProxy is the capability that importers of disk images read.
const importProxy = "import-proxy"

type importSettings struct {
	HTTPProxy  string `json:"httpProxy"`
	HTTPSProxy string `json:"httpsProxy"`
	NoProxy    string `json:"noProxy"`
}

// New returns the plugin.
func New() sdk.Plugin { return definition(&netlink.Handle{}) }

func definition(links links) sdk.Plugin {
	return sdk.Definition[config]{
		Name:    "proxy",
		Summary: "Sends image pulls and disk imports through a management proxy",
		Components: func(setup *sdk.Setup, config config) ([]sdk.Component, error) {
			return []sdk.Component{config.component(setup.Board.Cluster), bridge{links, config.BridgeAddress}.component()}, nil
		},
	}
}

func (c config) component(cluster sdk.ClusterConfig) sdk.Component {
	status := sdk.Ready()
	component := sdk.Component{
		Name:  "proxy",
		Needs: []string{sdk.Runtime},
		Check: func(context.Context, *sdk.Host) (sdk.Status, error) { return status, nil },
	}
	proxy, ok := parseURL(c.URL)
	if !ok {
		return component
	}
	exempt := c.exempt(cluster)
	component.Contributions = []sdk.Contribution{sdk.RuntimeSettings{
		Environment: map[string]string{"HTTP_PROXY": proxy.String(), "HTTPS_PROXY": proxy.String(), "NO_PROXY": exempt},
	}.Contribution()}
	// Importers' settings are public in the cluster, so they get the address alone.
	public := url.URL{Scheme: proxy.Scheme, Host: proxy.Host}
	if fromPods, ok := c.fromPods(public); ok {
		component.Contributions = append(component.Contributions,
			sdk.Contribute(importProxy, importSettings{fromPods, fromPods, exempt}))
		if proxy.User != nil {
			status = status.WithWarning("disk image imports do not get the proxy's password, which every pod could read: " +
				"have the proxy admit them by address, or list their servers in no_proxy")
		}
	} else {
		status = status.WithWarning("disk image imports bypass the proxy, " +
			"since pods cannot reach the node's loopback: set bridge_address")
	}
	return component
}

// fromPods returns the proxy's address as a pod can reach it.
func (c config) fromPods(proxy url.URL) (string, bool) {
	if host := proxy.Hostname(); !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return proxy.String(), true
	}
	if !c.BridgeAddress.IsValid() {
		return "", false
	}
	proxy.Host = strings.TrimSuffix(net.JoinHostPort(c.BridgeAddress.String(), proxy.Port()), ":")
	return proxy.String(), true
}

func (c config) exempt(cluster sdk.ClusterConfig) string {
	exempt := []string{
		"localhost", "127.0.0.0/8", "::1", cluster.PodSubnets().String(), cluster.ServiceSubnets().String(), ".svc",
		"." + cluster.Domain,
	}
	endpoint, _, _ := net.SplitHostPort(cluster.Endpoint) // empty if there is none
	for _, entry := range append([]string{endpoint}, c.NoProxy...) {
		if entry != "" && !slices.Contains(exempt, entry) {
			exempt = append(exempt, entry)
		}
	}
	return strings.Join(exempt, ",")
}
