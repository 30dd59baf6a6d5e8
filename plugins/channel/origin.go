package channel

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/download"
)

// connectTimeout leaves a poll that gets no answer time to say so within a Check.
const connectTimeout = 10 * time.Second

// connection returns what reaches the server, through the proxy if there is one. It connects to nothing yet.
func (n node) connection(ctx context.Context, host *sdk.Host) (*http.Transport, download.Login, error) {
	proxy, err := download.Proxy(ctx, host)
	transport := &http.Transport{
		Proxy: proxy, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig: channel.TLSConfig(n.authorities()), TLSHandshakeTimeout: connectTimeout,
	}
	return transport, n.location().Login(strings.TrimSpace(n.Username), strings.TrimSpace(n.Password)), err
}

// fromOrigin returns an offer's file at the URL.
func (n node) fromOrigin(ctx context.Context, host *sdk.Host, offer channel.Offer) (download.Source, error) {
	address := n.location().Address(n.Name, offer)
	if n.location().Kind == channel.Folder {
		return download.LocalFile(host.Path(address)), nil
	}
	transport, login, err := n.connection(ctx, host)
	return download.NewServer(address, transport).As(login), err
}

// isMetered is false on a device that has no network plugin.
func isMetered(ctx context.Context, host *sdk.Host) bool {
	metered, _ := host.Facts.Output(ctx, "network", "metered")
	return metered == "true"
}
