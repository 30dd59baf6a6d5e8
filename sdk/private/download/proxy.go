package download

import (
	"context"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"keelson.dev/keelson/sdk"
)

// Proxy returns the proxy that container images use, for an [http.Transport].
func Proxy(ctx context.Context, host *sdk.Host) (func(*http.Request) (*url.URL, error), error) {
	runtime, err := sdk.Contributed[sdk.RuntimeSettings](ctx, host, sdk.Runtime)
	variables := runtime.Environment
	proxy := (&httpproxy.Config{
		HTTPProxy: variables["HTTP_PROXY"], HTTPSProxy: variables["HTTPS_PROXY"], NoProxy: variables["NO_PROXY"],
	}).ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return proxy(r.URL) }, err
}
