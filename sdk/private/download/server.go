package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

const (
	// idleTimeout ends a connection on which nothing arrives.
	idleTimeout = time.Minute
	// minRate is the lowest cap under which servers can be expected to keep a connection open.
	minRate = 1000
)

// CheckRate says what is wrong with a cap in a plugin's table, phrased to follow its key.
func CheckRate(perSecond settings.Size) error {
	if perSecond != 0 && perSecond < minRate {
		return errors.New(`must be at least "1kB" a second, or "0" for no limit`)
	}
	return nil
}

// Server is a [Source] at a URL. Its errors name only the host, since a URL may contain a password or a token.
type Server struct {
	url    string
	client *http.Client
	// limiter is nil if there is no cap.
	limiter *rate.Limiter
}

// FromURL reaches a server through the proxy that container images use. It reads at most perSecond, unless that is 0.
func FromURL(ctx context.Context, host *sdk.Host, address string, perSecond settings.Size) (*Server, error) {
	proxy, err := Proxy(ctx, host)
	if err != nil {
		return nil, err
	}
	server := NewServer(address, &http.Transport{Proxy: proxy})
	if perSecond > 0 {
		// Small steps leave the link free for others in between.
		server.limiter = rate.NewLimiter(rate.Limit(perSecond), int(min(max(perSecond/10, 1), 256*settings.KiB)))
	}
	return server, nil
}

// NewServer reaches a server through a transport, which it takes over.
func NewServer(address string, transport *http.Transport) *Server {
	transport.DisableCompression, transport.IdleConnTimeout = true, idleTimeout
	return &Server{url: address, client: &http.Client{Transport: transport}}
}

// As has the server's requests carry a login, and returns the server.
func (s *Server) As(login Login) *Server {
	s.client.Transport = login.Transport(s.client.Transport)
	return s
}

// Close ends the connection that is kept for the next part.
func (s *Server) Close() { s.client.CloseIdleConnections() }

// Open implements [Source].
func (s *Server) Open(ctx context.Context, offset, length int64) (_ *Body, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	alarm := time.AfterFunc(idleTimeout, func() { cancel(fmt.Errorf("nothing came for %s", idleTimeout)) })
	body := &watchedBody{ctx: ctx, cancel: cancel, alarm: alarm, limiter: s.limiter}
	defer func() {
		if err != nil {
			_ = body.Close()
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, sdk.Permanent(errors.New("the URL is malformed"))
	}
	body.host = request.URL.Host
	request.Header.Set("Range", rangeHeader(offset, length))
	response, err := s.client.Do(request) //nolint:bodyclose // body has it
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach %s: %w", body.host, failure.Err)
	} else if err != nil {
		return nil, err
	}
	body.content = response.Body
	start, size, err := rangeOf(response)
	if err != nil {
		return nil, fmt.Errorf("%s %w", body.host, err)
	}
	if start > offset {
		return nil, sdk.Permanent(fmt.Errorf("%s answers from byte %d when asked for byte %d", body.host, start, offset))
	}
	if response.StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return &Body{ReadCloser: limit(body, body, 0), Size: size, Ranged: true}, nil
	}
	// A server need not honour a range.
	if _, err := io.CopyN(io.Discard, body, offset-start); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return &Body{ReadCloser: limit(body, body, length), Size: size, Ranged: isPart(response)}, nil
}

// isPart allows for rclone's S3 server, which sends a part with the status of a whole file.
func isPart(response *http.Response) bool {
	return response.StatusCode == http.StatusPartialContent ||
		(response.StatusCode == http.StatusOK && response.Header.Get("Content-Range") != "")
}

func rangeHeader(offset, length int64) string {
	header := fmt.Sprintf("bytes=%d-", offset)
	if length != ToEnd {
		header += strconv.FormatInt(offset+length-1, 10)
	}
	return header
}

func rangeOf(response *http.Response) (start, size int64, err error) {
	size = -1
	switch code, stated := response.StatusCode, response.Header.Get("Content-Range"); {
	case code == http.StatusOK && !isPart(response):
		return 0, response.ContentLength, nil
	case isPart(response):
		var end int64
		if found, _ := fmt.Sscanf(stated, "bytes %d-%d/%d", &start, &end, &size); found < 2 {
			return 0, 0, sdk.Permanent(errors.New("sends a part of the file, and does not say which"))
		}
		return start, size, nil
	case code == http.StatusRequestedRangeNotSatisfiable: // the file ends before the offset
		_, _ = fmt.Sscanf(stated, "bytes */%d", &size) // it need not say where
		return 0, size, nil
	case code >= http.StatusInternalServerError, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return 0, 0, fmt.Errorf("answers %d %s", code, http.StatusText(code))
	default:
		return 0, 0, sdk.Permanent(fmt.Errorf("answers %d %s; check the URL", code, http.StatusText(code)))
	}
}

// watchedBody gives up on a silent server, and keeps to the cap.
type watchedBody struct {
	host    string
	content io.ReadCloser
	limiter *rate.Limiter
	alarm   *time.Timer
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(data []byte) (int, error) {
	if b.limiter != nil {
		data = data[:min(len(data), b.limiter.Burst())]
	}
	b.alarm.Reset(idleTimeout)
	read, err := b.content.Read(data)
	if b.alarm.Stop(); err != nil && !errors.Is(err, io.EOF) {
		return read, fmt.Errorf("the download from %s broke off: %w", b.host, err)
	}
	if b.limiter != nil {
		if err := b.limiter.WaitN(b.ctx, read); err != nil {
			return read, err
		}
	}
	return read, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	b.alarm.Stop()
	if b.content == nil {
		return nil
	}
	return b.content.Close()
}
