package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

const (
	queryTimeout = 2 * time.Minute
	// maxAnswer is many times what 100,000 devices make of one metric.
	maxAnswer = 1 << 30
	// maxText is more than a device sends in a label.
	maxText = 500
)

// sample is one series' value in the answer to a query.
type sample struct {
	Labels map[string]string `json:"metric"`
	// Value has the query's time, and the value as text.
	Value [2]number `json:"value"`
}

// number may be in quotes, and may be NaN.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*n = number(value)
	return err
}

// seconds returns the value. What a device would not send, such as NaN, counts as 0.
func (s sample) seconds() int64 {
	const year9000 = 221e9
	if value := s.Value[1]; value > 0 && value < year9000 {
		return int64(value)
	}
	return 0
}

func (s sample) text(label string) string { return fleetreport.Plain(s.Labels[label], maxText) }

// api is the part of Prometheus's HTTP API that all compatible servers have.
type api struct{ base *url.URL }

func newAPI(address string) (api, error) {
	base, err := url.Parse(strings.TrimSpace(address))
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return api{}, errors.New(`the address of Prometheus must be a URL, such as "https://monitor.example.com"`)
	}
	// People paste the URL that devices push to, or that of the query page.
	base.Path = strings.TrimRight(base.Path, "/")
	for _, page := range []string{"/api/v1/write", "/api/v1/query", "/api/v1", "/graph", "/query"} {
		base.Path = strings.TrimSuffix(base.Path, page)
	}
	return api{base}, nil
}

// now returns the server's time, by which reports are dated.
func (a api) now(ctx context.Context) (time.Time, error) {
	data, err := call[struct{ Result []sample }](ctx, a, "query", url.Values{"query": {"vector(time())"}})
	if err != nil {
		return time.Time{}, err
	} else if len(data.Result) != 1 {
		return time.Time{}, fmt.Errorf("%s does not tell its time, as Prometheus does", a.base.Host)
	}
	return time.UnixMilli(int64(data.Result[0].Value[1] * 1000)).UTC(), nil
}

// span is a time range that includes both its ends.
type span struct{ from, to time.Time }

// last returns each series' last value in a span.
func (a api) last(ctx context.Context, selector string, within span) ([]sample, error) {
	query := fmt.Sprintf("last_over_time(%s[%ds])", selector, within.to.Unix()-within.from.Unix()+2)
	data, err := call[struct{ Result []sample }](ctx, a, "query", url.Values{"query": {query}, "time": {stamp(within.to)}})
	return data.Result, err
}

// series lists those that may have a value in a span. It reads only the server's index.
func (a api) series(ctx context.Context, selector string, within span) ([]map[string]string, error) {
	form := url.Values{"match[]": {selector}, "start": {stamp(within.from)}, "end": {stamp(within.to)}}
	return call[[]map[string]string](ctx, a, "series", form)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// call names only the host in its errors, since the URL may have a password.
func call[Data any](ctx context.Context, a api, name string, form url.Values) (data Data, _ error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	address := a.base.JoinPath("api/v1", name).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(form.Encode()))
	if err != nil {
		return data, errors.New("the address of Prometheus is malformed")
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return data, fmt.Errorf("cannot reach %s: %s", a.base.Host, fleetreport.Plain(failure.Err.Error(), maxText))
	} else if err != nil {
		return data, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Status, Error string
		Warnings      []string
		Data          Data
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer)
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return data, fmt.Errorf("%s answers %d %s: give a user who may read, as https://USER:PASSWORD@HOST in $%s",
			a.base.Host, code, http.StatusText(code), Variable)
	case answer.Error != "":
		return data, fmt.Errorf("%s refuses the query: %s", a.base.Host, fleetreport.Plain(answer.Error, maxText))
	case err != nil || answer.Status != "success":
		return data, fmt.Errorf("%s answers %d %s, but not as Prometheus does: give the URL that comes before /api/v1/query",
			a.base.Host, code, http.StatusText(code))
	case len(answer.Warnings) > 0: // a part of a fleet must not pass for the whole
		return data, fmt.Errorf("%s may have left devices out: %s",
			a.base.Host, fleetreport.Plain(answer.Warnings[0], maxText))
	}
	return answer.Data, nil
}
