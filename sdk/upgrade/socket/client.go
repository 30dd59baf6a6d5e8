package socket

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"keelson.dev/keelson/sdk/upgrade"
)

// callTimeout is longer than the host's own limit of 30 s, whose error says more.
const callTimeout = 35 * time.Second

// Client makes [Calls] on the socket at a path.
type Client string

// Device reports the device's readiness.
func (c Client) Device(ctx context.Context) (Device, error) {
	return post[Device](ctx, c, "device", upgrade.Request{})
}

// Status is [upgrade.Client.Status].
func (c Client) Status(ctx context.Context) (upgrade.Status, error) {
	return post[upgrade.Status](ctx, c, "status", upgrade.Request{})
}

// Start is [upgrade.Client.Start].
func (c Client) Start(ctx context.Context, request upgrade.Request) (upgrade.Status, error) {
	return post[upgrade.Status](ctx, c, "start", request)
}

// Pause is [upgrade.Client.Pause].
func (c Client) Pause(ctx context.Context) (upgrade.Status, error) {
	return post[upgrade.Status](ctx, c, "pause", upgrade.Request{})
}

// Cancel is [upgrade.Client.Cancel].
func (c Client) Cancel(ctx context.Context) (upgrade.Status, error) {
	return post[upgrade.Status](ctx, c, "cancel", upgrade.Request{})
}

// ErrNoAnswer means that the host does not run, or went away during the call.
var ErrNoAnswer = errors.New("keelson does not answer on its upgrade socket")

func post[Answer any](ctx context.Context, c Client, name string, request upgrade.Request) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://keelson/v1/"+name, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: c.dial}).RoundTrip(call)
	if err != nil {
		return answer, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(response.Body); err != nil {
		return answer, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	if response.StatusCode != http.StatusOK {
		return answer, errors.New(string(bytes.TrimSpace(body)))
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}

func (c Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", string(c))
}
