package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"golang.org/x/net/http/httpproxy"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// idleTimeout ends a connection on which nothing arrives.
const idleTimeout = time.Minute

// source is where a release comes from. An error that is not [sdk.ErrPermanent] is worth a retry.
type source interface {
	// open reads from an offset. size is that of the whole file, or -1 if unknown.
	open(ctx context.Context, offset int64) (content io.ReadCloser, size int64, err error)
}

func newSource(ctx context.Context, host *sdk.Host, request upgrade.Order) (source, error) {
	if request.File != "" {
		return localFile(host.Path(request.File)), nil
	}
	// Use the same proxy as container images do.
	settings, err := sdk.Contributed[sdk.RuntimeSettings](ctx, host, sdk.Runtime)
	variables := settings.Environment
	proxy := (&httpproxy.Config{
		HTTPProxy: variables["HTTP_PROXY"], HTTPSProxy: variables["HTTPS_PROXY"], NoProxy: variables["NO_PROXY"],
	}).ProxyFunc()
	return server{url: request.URL, client: &http.Client{Transport: &http.Transport{
		Proxy:             func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DisableKeepAlives: true, DisableCompression: true,
	}}}, err
}

func readHead(ctx context.Context, from source) (head artifact.Head, size int64, err error) {
	content, size, err := from.open(ctx, 0)
	if err != nil {
		return head, 0, err
	}
	defer func() { _ = content.Close() }()
	start, readErr := io.ReadAll(io.LimitReader(content, artifact.MaxHead))
	if head, err = artifact.ParseHead(start); err != nil {
		return head, 0, cmp.Or(readErr, sdk.Permanent(err))
	}
	return head, size, nil
}

type localFile string

func (f localFile) open(_ context.Context, offset int64) (io.ReadCloser, int64, error) {
	info, err := os.Stat(string(f))
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a file", f)
	}
	if err != nil {
		return nil, 0, sdk.Permanent(err)
	}
	file, err := os.Open(string(f))
	if err != nil {
		return nil, 0, sdk.Permanent(err)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, info.Size()), file}, info.Size(), nil
}

// server's errors name only its host, since a URL may contain a password or a token.
type server struct {
	url    string
	client *http.Client
}

func (s server) open(ctx context.Context, offset int64) (_ io.ReadCloser, size int64, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	alarm := time.AfterFunc(idleTimeout, func() { cancel(fmt.Errorf("nothing came for %s", idleTimeout)) })
	body := &watchedBody{cancel: cancel, alarm: alarm}
	defer func() {
		if err != nil {
			_ = body.Close()
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, 0, sdk.Permanent(errors.New("the release's URL is malformed"))
	}
	body.host = request.URL.Host
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	response, err := s.client.Do(request) //nolint:bodyclose // body has it
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, 0, fmt.Errorf("cannot reach %s: %w", body.host, failure.Err)
	} else if err != nil {
		return nil, 0, err
	}
	body.content = response.Body
	start, size, err := rangeOf(response)
	if err != nil {
		return nil, 0, fmt.Errorf("%s %w", body.host, err)
	}
	if start > offset {
		return nil, 0, sdk.Permanent(fmt.Errorf("%s answers from byte %d when asked for byte %d", body.host, start, offset))
	}
	// A server need not honour a range.
	if _, err := io.CopyN(io.Discard, body, offset-start); err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	return body, size, nil
}

func rangeOf(response *http.Response) (start, size int64, err error) {
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		return 0, response.ContentLength, nil
	case code == http.StatusPartialContent:
		var end int64
		size = -1
		if found, _ := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, &end, &size); found < 2 {
			return 0, 0, sdk.Permanent(errors.New("sends a part of the file, and does not say which"))
		}
		return start, size, nil
	case code >= http.StatusInternalServerError, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return 0, 0, fmt.Errorf("answers %d %s", code, http.StatusText(code))
	default:
		return 0, 0, sdk.Permanent(fmt.Errorf("answers %d %s; check the release's URL", code, http.StatusText(code)))
	}
}

// watchedBody gives up on a silent server.
type watchedBody struct {
	host    string
	content io.ReadCloser
	alarm   *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(data []byte) (int, error) {
	b.alarm.Reset(idleTimeout)
	read, err := b.content.Read(data)
	if b.alarm.Stop(); err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the download from %s broke off: %w", b.host, err)
	}
	return read, err
}

func (b *watchedBody) Close() error {
	b.alarm.Stop()
	b.cancel(nil)
	if b.content == nil {
		return nil
	}
	return b.content.Close()
}
