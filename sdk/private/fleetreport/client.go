package fleetreport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/private/errkind"
)

const (
	// requestTimeout lets a whole backlog through a mobile link at its worst.
	requestTimeout = time.Minute
	// maxAnswer bounds what is read of an answer, and maxQuoted what an error repeats of it.
	maxAnswer, maxQuoted = 4096, 200
)

var (
	// ErrRefused means that the server will never take what was sent, as with samples that are too old.
	ErrRefused = errors.New("refused")
	// ErrNoConnection means that nothing answered, which took next to no traffic.
	ErrNoConnection = errors.New("no connection")
)

// Endpoint is where reports go.
type Endpoint struct {
	URL string
	// Username is sent only with a Password.
	Username, Password string
	// CA has certificates, as PEM, to trust in place of the system's.
	CA string
	// Proxy and DialContext are as in [http.Transport], and may be nil.
	Proxy       func(*http.Request) (*url.URL, error)
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client sends to one endpoint. Its errors name only the host. It is not safe for concurrent use.
type Client struct {
	endpoint  Endpoint
	transport *http.Transport
	tls       *tls.Config
	// earliest is when the server's certificate became valid, if the device's clock has been found behind that.
	earliest time.Time
	date     time.Time
}

// NewClient makes no connection yet.
func NewClient(endpoint Endpoint) (*Client, error) {
	c := &Client{endpoint: endpoint, tls: &tls.Config{
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
		// The default has a post-quantum exchange, whose keys alone would take a sixth of a day's allowance.
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
	}}
	if endpoint.CA != "" {
		if c.tls.RootCAs = x509.NewCertPool(); !c.tls.RootCAs.AppendCertsFromPEM([]byte(endpoint.CA)) {
			return nil, errors.New("the CA has no certificate as PEM")
		}
	}
	c.verifyFrom(time.Time{})
	return c, nil
}

// verifyFrom has certificates checked as of the device's clock, or of earliest if that is later.
func (c *Client) verifyFrom(earliest time.Time) {
	config := c.tls.Clone()
	config.Time = func() time.Time {
		if now := time.Now(); now.After(earliest) {
			return now
		}
		return earliest
	}
	c.earliest, c.transport = earliest, &http.Transport{
		Proxy: c.endpoint.Proxy, DialContext: c.endpoint.DialContext, TLSClientConfig: config, DisableCompression: true,
	}
}

// Close ends the connection. The next request makes another. One that stayed open would cost more in keep-alives,
// and a NAT would drop it anyway.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Date returns the server's time at its last answer that was a success or [ErrRefused]. It is zero if that had none.
func (c *Client) Date() time.Time { return c.date }

// Write sends reports, oldest first. With none, it only asks for the [Client.Date].
func (c *Client) Write(ctx context.Context, reports ...Stamped) error {
	return c.Post(ctx, encode(reports), http.Header{
		"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"},
		"X-Prometheus-Remote-Write-Version": {"0.1.0"},
	})
}

// Post sends any body.
//
// A device's clock may be behind by years, and is only a lower bound. So a certificate that it finds not valid yet
// is checked as of its first day. One that has expired even by that clock is refused.
func (c *Client) Post(ctx context.Context, body []byte, header http.Header) error {
	err := c.post(ctx, body, header)
	failure, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	if !unverified {
		return err
	}
	validFrom := failure.UnverifiedCertificates[0].NotBefore
	if !validFrom.After(time.Now()) && c.earliest.IsZero() {
		return err
	}
	c.verifyFrom(validFrom)
	err = c.post(ctx, body, header)
	if _, unverified = errors.AsType[*tls.CertificateVerificationError](err); unverified {
		c.verifyFrom(time.Time{})
	}
	return err
}

// post follows no redirect, which would turn the request into a GET that a login page answers with success.
func (c *Client) post(ctx context.Context, body []byte, header http.Header) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is malformed")
	}
	request.Header = header.Clone()
	request.Header.Set("User-Agent", "keelson")
	if c.endpoint.Password != "" {
		request.SetBasicAuth(c.endpoint.Username, c.endpoint.Password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		err = fmt.Errorf("cannot reach %s: %w", request.URL.Host, err)
		if failure, ok := errors.AsType[*net.OpError](err); ok && (failure.Op == "dial" || failure.Op == "proxyconnect") {
			return errkind.Mark(err, ErrNoConnection)
		}
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // the status is what counts
	if err = c.judge(response.StatusCode, string(answer)); err == nil || errors.Is(err, ErrRefused) {
		c.date, _ = http.ParseTime(response.Header.Get("Date"))
	}
	if err != nil {
		return fmt.Errorf("%s answers %d %s%w", request.URL.Host, response.StatusCode,
			http.StatusText(response.StatusCode), err)
	}
	return nil
}

// judge returns nil for a success, and otherwise the end of a sentence.
func (c *Client) judge(code int, answer string) error {
	switch {
	case code/100 == 2:
		return nil
	case code == http.StatusBadRequest, code == http.StatusConflict, code == http.StatusRequestEntityTooLarge,
		// Prometheus 2.42 answers so for a sample from before its out-of-order window.
		code == http.StatusInternalServerError && strings.Contains(answer, "too old sample"):
		return errkind.Mark(errors.New(": "+Plain(answer, maxQuoted)), ErrRefused)
	case code == http.StatusInternalServerError:
		return errors.New(": " + Plain(answer, maxQuoted))
	case (code == http.StatusUnauthorized || code == http.StatusForbidden) && c.endpoint.Password == "":
		return errors.New("; give this device a password in its drop-in")
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return fmt.Errorf("; check that it knows the user %q and its password", c.endpoint.Username)
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed, code/100 == 3:
		return errors.New("; check the URL's path, and that the server takes pushes")
	}
	return errors.New("")
}
