package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Stream opens a WebSocket and carries the bytes of its binary frames, until
// it is closed or ctx ends.
func (c *Conn) Stream(ctx context.Context, path, subprotocol string) (io.ReadWriteCloser, error) {
	target, err := parsePath(path)
	if err != nil {
		return nil, err
	}
	var socket *websocket.Conn
	err = c.call(ctx, subject{action: "open " + target.Path}, func(ctx context.Context) (err error) {
		socket, err = c.dial(ctx, path, subprotocol)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &stream{socket: socket, detach: context.AfterFunc(ctx, func() { _ = socket.Close() })}, nil
}

// dial goes through client-go's wrappers, which add whatever authenticates us.
func (c *Conn) dial(ctx context.Context, path, subprotocol string) (*websocket.Conn, error) {
	tlsConfig, err := rest.TLSConfigFor(c.config)
	if err != nil {
		return nil, err
	}
	dialer := websocket.Dialer{TLSClientConfig: tlsConfig, Proxy: c.config.Proxy, NetDialContext: c.config.Dial}
	upgrade := &upgrader{dialer: dialer}
	if subprotocol != "" {
		upgrade.dialer.Subprotocols = []string{subprotocol}
	}
	transport, err := rest.HTTPWrappersForConfig(c.config, upgrade)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.raw.Get().RequestURI(path).URL().String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, &url.Error{Op: request.Method, URL: request.URL.Path, Err: err}
	}
	defer func() { _ = response.Body.Close() }()
	if upgrade.socket == nil {
		return nil, refusedUpgrade(response)
	}
	return upgrade.socket, nil
}

func refusedUpgrade(response *http.Response) error {
	body, _ := io.ReadAll(response.Body) // the library has it in memory
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Message == "" {
		status.Message = strings.TrimSpace(response.Status + " " + string(body))
	}
	status.Code = int32(response.StatusCode) //nolint:gosec // three digits
	return &apierrors.StatusError{ErrStatus: status}
}

type upgrader struct {
	dialer websocket.Dialer
	socket *websocket.Conn
}

func (u *upgrader) RoundTrip(request *http.Request) (response *http.Response, err error) {
	address := "ws" + strings.TrimPrefix(request.URL.String(), "http")
	u.socket, response, err = u.dialer.DialContext(request.Context(), address, request.Header)
	if errors.Is(err, websocket.ErrBadHandshake) {
		return response, nil
	}
	return response, err
}

// stream allows one reader and one writer at a time.
type stream struct {
	socket *websocket.Conn
	detach func() bool
	frame  io.Reader
}

func (s *stream) Read(buffer []byte) (int, error) {
	for {
		if s.frame != nil {
			n, err := s.frame.Read(buffer)
			if !errors.Is(err, io.EOF) {
				return n, err
			}
			if s.frame = nil; n > 0 {
				return n, nil
			}
		}
		frameType, frame, err := s.socket.NextReader()
		switch {
		case websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived):
			return 0, io.EOF
		case err != nil:
			return 0, err
		case frameType == websocket.BinaryMessage:
			s.frame = frame
		}
	}
}

func (s *stream) Write(data []byte) (int, error) {
	if err := s.socket.WriteMessage(websocket.BinaryMessage, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (s *stream) Close() error {
	s.detach()
	_ = s.socket.Close() // it fails if the other end went first, and nothing is buffered
	return nil
}
