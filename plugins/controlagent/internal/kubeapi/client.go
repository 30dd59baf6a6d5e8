// Package kubeapi is the small part of a Kubernetes client that the agent needs.
// client-go would make its image several times as large, on every device's flash.
package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	// callTimeout bounds all but a watch.
	callTimeout = 15 * time.Second
	// An upgrade reboots the API server at the other end, which does not close its connections.
	dialTimeout, pingAfter, pingTimeout = 3 * time.Second, 15 * time.Second, 5 * time.Second
)

// ErrConflict means that the object has changed since it was read.
var ErrConflict = errors.New("the object has changed")

// Client calls the API as a service account.
type Client struct {
	server, tokenFile string
	transport         *http.Transport
}

// New takes the server's HOST:PORT, and the folder with the account's ca.crt and token.
func New(address, accountDir string) (*Client, error) {
	authority, err := os.ReadFile(filepath.Join(accountDir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("read the cluster's authority: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s/ca.crt contains no certificate", accountDir)
	}
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: callTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	return &Client{server: "https://" + address, tokenFile: filepath.Join(accountDir, "token"), transport: transport}, nil
}

// Get decodes the answer to a GET of the path.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.do(ctx, http.MethodGet, path, nil, into)
}

// Create posts an object.
func (c *Client) Create(ctx context.Context, path string, object any) error {
	return c.do(ctx, http.MethodPost, path, object, new(struct{}))
}

// ReplaceStatus fails with [ErrConflict] unless the object is still at that version.
func (c *Client) ReplaceStatus(ctx context.Context, path, resourceVersion string, status any) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{{"replace", "/metadata/resourceVersion", resourceVersion}, {"add", "/status", status}}
	return c.do(ctx, http.MethodPatch, path+"/status", patch, new(struct{}))
}

func (c *Client) do(ctx context.Context, method, path string, body, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	return errors.Join(json.NewDecoder(answer).Decode(into), answer.Close())
}

func (c *Client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	request, err := c.request(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reach the Kubernetes API: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusConflict {
		return nil, ErrConflict
	}
	var failure struct{ Message string }
	_ = json.NewDecoder(response.Body).Decode(&failure) // not every refusal is a Status
	return nil, fmt.Errorf("%s %s: %s", method, request.URL.Path, cmp.Or(failure.Message, response.Status))
}

func (c *Client) request(ctx context.Context, method, path string, body any) (*http.Request, error) {
	// Each time, since the kubelet replaces it before it expires.
	token, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return nil, fmt.Errorf("read the service account's token: %w", err)
	}
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	request.Header.Set("User-Agent", "keelson-agent")
	if request.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/json-patch+json")
	}
	return request, nil
}
