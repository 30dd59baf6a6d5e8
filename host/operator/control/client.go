package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
)

// ErrNotRunning means that no host listens, or that it went away.
var ErrNotRunning = errors.New("keelson is not running")

// Client calls the host at a socket's path.
type Client string

// Do makes the call.
func (c Call[Request, Answer]) Do(ctx context.Context, client Client, request Request) (answer Answer, err error) {
	err = Stream[Request, Answer](c).Do(ctx, client, request, func(received Answer) error {
		answer = received
		return nil
	})
	return answer, err
}

// Do hands each answer to receive, until the stream ends or receive fails.
func (c Stream[Request, Answer]) Do(
	ctx context.Context, client Client, request Request, receive func(Answer) error,
) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return exchange(ctx, client, string(c), bytes.NewReader(body), receive)
}

func exchange[Answer any](
	ctx context.Context, client Client, path string, body io.Reader, receive func(Answer) error,
) error {
	response, err := client.post(ctx, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the running keelson does not know %q: "+
			"it is another release than this one; restart its service", path)
	}
	for decoder := json.NewDecoder(response.Body); ; {
		var f frame[Answer]
		switch err := decoder.Decode(&f); {
		case err != nil:
			return client.explain(ctx, err)
		case f.Error != "":
			return errors.New(f.Error)
		case f.Done:
			return nil
		case f.Answer != nil:
			if err := receive(*f.Answer); err != nil {
				return err
			}
		}
	}
}

func (c Client) post(ctx context.Context, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://keelson/"+path, body)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", string(c))
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return response, nil
}

func (c Client) explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("only root may use %s: run this with sudo", c)
	}
	const advice = `start it with "systemctl start keelson" or "rc-service keelson start"`
	return fmt.Errorf("%w (no answer on %s): %s", ErrNotRunning, c, advice)
}
