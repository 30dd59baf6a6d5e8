package memhost

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Handler answers [Kube.Do].
type Handler func(sdk.Request) ([]byte, error)

// StreamHandler is the API's end of [Kube.Stream]. Returning closes the stream.
type StreamHandler func(stream io.ReadWriter)

// Handle answers requests for a path, whatever their query. Only "/readyz" has
// a handler to begin with.
func (k *Kube) Handle(path string, handler Handler) {
	defer k.core.lock()()
	k.handlers[path] = handler
}

// HandleStream answers streams to a path, whatever their query.
func (k *Kube) HandleStream(path string, handler StreamHandler) {
	defer k.core.lock()()
	k.streams[path] = handler
}

// Do calls the path's [Handler].
func (k *Kube) Do(ctx context.Context, request sdk.Request) ([]byte, error) {
	handler, err := ask(ctx, k.core, "Kube.Do", func() (Handler, error) {
		handler, err := route(k.handlers, request.Path)
		if err == nil && request.Method != "" && request.Method != http.MethodGet {
			k.core.wrote("%s %s", request.Method, request.Path)
		}
		return handler, err
	})
	if err != nil {
		return nil, err
	}
	return handler(request)
}

// Stream starts the path's [StreamHandler].
func (k *Kube) Stream(ctx context.Context, path, _ string) (io.ReadWriteCloser, error) {
	handler, err := ask(ctx, k.core, "Kube.Stream", func() (StreamHandler, error) { return route(k.streams, path) })
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	hangUp := func() { _ = far.Close() } // it never fails
	go func() {
		defer context.AfterFunc(ctx, hangUp)()
		defer hangUp()
		handler(far)
	}()
	return near, nil
}

func route[H any](handlers map[string]H, target string) (H, error) {
	path, _, _ := strings.Cut(target, "?")
	handler, found := handlers[path]
	if !strings.HasPrefix(path, "/") {
		return handler, sdk.Permanent(fmt.Errorf(`%q is not a path of the API, as "/readyz" is`, target))
	}
	if !found {
		return handler, fmt.Errorf("the in-memory API has no handler for %s: %w", path, sdk.ErrNotFound)
	}
	return handler, nil
}
