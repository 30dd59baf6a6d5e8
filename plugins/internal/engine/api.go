// Package engine has the small parts that every Kubernetes engine needs: asking the API server and the kubelet
// whether they are healthy, completing the kubelet's config, and checking the settings that engines have in common.
package engine

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"keelson.dev/keelson/sdk"
)

// AnswerWithin is ample for a program on this site, however busy the board is.
const AnswerWithin = 10 * time.Second

// AskAPI says why the API server does not answer for a path, such as "/readyz".
func AskAPI(ctx context.Context, host *sdk.Host, path string) error {
	ctx, cancel := context.WithTimeout(ctx, AnswerWithin)
	defer cancel()
	_, err := host.Kube.Do(ctx, sdk.Request{Path: path})
	return err
}

// StatusError is an answer that refuses.
type StatusError struct {
	URL  string
	Code int
	Body []byte
}

func (e StatusError) Error() string { return fmt.Sprintf("%s answered %d: %s", e.URL, e.Code, e.Body) }

func (e StatusError) Is(kind error) bool {
	return kind == sdk.ErrNotFound && e.Code == http.StatusNotFound
}

// Exchange makes one request to a program on this site. An answer of 404 is [sdk.ErrNotFound].
func Exchange(
	ctx context.Context, transport *http.Transport, method, url string, header http.Header, body []byte,
) ([]byte, error) {
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, AnswerWithin)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = StatusError{url, response.StatusCode, bytes.TrimSpace(answer)}
	}
	return answer, err
}
