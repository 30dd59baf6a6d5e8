// Package api talks to one Kubernetes API with one set of credentials. It puts
// a deadline on every call and sorts errors into the kinds that [sdk] names.
package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// callTimeout outlasts the 30 s that the API gives a webhook, so that the
	// error names the webhook.
	callTimeout = 40 * time.Second
	dialTimeout = 5 * time.Second
	// busyRetries take about 3 s in all.
	busyRetries = 7
)

// Conn is a connection to the API. New credentials need a new Conn.
type Conn struct {
	config   *rest.Config
	client   *http.Client
	raw      *rest.RESTClient
	dynamic  dynamic.Interface
	metadata metadata.Interface

	life  context.Context
	close context.CancelFunc

	// served caches discovery: a schema.GroupVersion's []Resource. A kind that is not in it is asked for again.
	served sync.Map
	health health
}

// Connect prepares a connection, and sends nothing yet.
func Connect(from *rest.Config) (*Conn, error) {
	c := &Conn{config: tuned(from)}
	var err error
	if c.client, err = rest.HTTPClientFor(c.config); err != nil {
		return nil, fmt.Errorf("load the credentials: %w", err)
	}
	untyped := dynamic.ConfigFor(c.config)
	untyped.NegotiatedSerializer = onePass{untyped.NegotiatedSerializer}
	if c.raw, err = rest.UnversionedRESTClientForConfigAndClient(untyped, c.client); err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", from.Host, err)
	}
	if c.metadata, err = metadata.NewForConfigAndClient(c.config, c.client); err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", from.Host, err)
	}
	c.dynamic = dynamic.New(c.raw)
	c.life, c.close = context.WithCancel(context.Background())
	c.health.changed = make(chan struct{})
	return c, nil
}

func tuned(from *rest.Config) *rest.Config {
	config := rest.CopyConfig(from)
	config.QPS = -1
	config.UserAgent = "keelson"
	config.DisableCompression = true
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	if config.Proxy == nil {
		// A proxy in the environment is meant for registries.
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetryAfter{next} })
	return config
}

// noRetryAfter hides Retry-After, for which client-go sleeps inside the call: 5 s
// for a server that is starting, and ten times 10 s for a refused eviction.
type noRetryAfter struct{ next http.RoundTripper }

func (n noRetryAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(request)
	if err == nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}

func (n noRetryAfter) WrappedRoundTripper() http.RoundTripper { return n.next }

// Close fails the calls in flight, and all later ones.
func (c *Conn) Close() {
	c.close()
	utilnet.CloseIdleConnectionsFor(c.client.Transport)
}

// Context ends when the connection is closed.
func (c *Conn) Context() context.Context { return c.life }

// call sends one request under a deadline, and again while the API is busy.
func (c *Conn) call(ctx context.Context, about subject, send func(context.Context) error) error {
	if c.life.Err() != nil {
		return about.wrap(errClosed)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	// A server that fills its cache of a new kind answers 429 for a moment.
	backoff := retry.Backoff{First: 25 * time.Millisecond, Max: 2 * time.Second}
	err := send(ctx)
	for range busyRetries {
		if !busy(err) || backoff.Wait(ctx) != nil {
			break
		}
		err = send(ctx)
	}
	return c.explain(ctx, about, err)
}

var errClosed = errors.New("the connection to the Kubernetes API was replaced or closed")

// busy leaves out refused evictions, which have the same code.
func busy(err error) bool {
	return apierrors.IsTooManyRequests(err) && !overBudget(err) && !deniedWebhook.MatchString(err.Error())
}
