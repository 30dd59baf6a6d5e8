package engine

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"

	"keelson.dev/keelson/sdk"
)

// statusError is an answer that refuses.
type statusError struct {
	url  string
	code int
	body []byte
}

func (e statusError) Error() string { return fmt.Sprintf("%s answered %d: %s", e.url, e.code, e.body) }

func (e statusError) Is(kind error) bool {
	return kind == sdk.ErrNotFound && e.code == http.StatusNotFound
}

// Exchange makes one request to a program on this site. An answer of 404 is [sdk.ErrNotFound].
func Exchange(ctx context.Context, transport *http.Transport, method, url string, header http.Header, body []byte) ([]byte, error) {
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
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
		err = statusError{url, response.StatusCode, bytes.TrimSpace(answer)}
	}
	return answer, err
}
