package download

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
)

// maxTokenAnswer is far more than a token with a chain of certificates takes.
const maxTokenAnswer = 64 << 10

// registryToken is the last token that a registry's service gave. It is used until the registry refuses it.
type registryToken = atomic.Pointer[string]

// askRegistry follows the distribution specification: a refusal names a service, which gives a token for the login.
func (t *loginTransport) askRegistry(request *http.Request) (*http.Response, error) {
	if token := t.token.Load(); token != nil {
		request.Header.Set("Authorization", "Bearer "+*token)
	}
	refusal, err := t.base.RoundTrip(request)
	if err != nil || refusal.StatusCode != http.StatusUnauthorized {
		return refusal, err
	}
	scheme, challenge, _ := strings.Cut(refusal.Header.Get("WWW-Authenticate"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refusal, nil
	}
	_, _ = io.CopyN(io.Discard, refusal.Body, maxTokenAnswer) // so that the connection can be used again
	_ = refusal.Body.Close()
	token, err := t.fetchToken(request, challenge)
	if err != nil {
		return nil, fmt.Errorf("get the registry's token: %w", err)
	}
	t.token.Store(&token)
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return t.base.RoundTrip(request)
}

func (t *loginTransport) fetchToken(refused *http.Request, challenge string) (string, error) {
	service, err := tokenURL(challenge, refused.URL)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(refused.Context(), http.MethodGet, service.String(), nil)
	if err != nil {
		return "", err
	}
	if t.login.Username != "" || t.login.Password != "" {
		request.SetBasicAuth(t.login.Username, t.login.Password)
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if code := response.StatusCode; code != http.StatusOK {
		return "", fmt.Errorf("%s answers %d %s; check the user and the password", service.Host, code, http.StatusText(code))
	}
	var answer struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxTokenAnswer)).Decode(&answer); err != nil {
		return "", fmt.Errorf("read the answer of %s: %w", service.Host, err)
	}
	return cmp.Or(answer.Token, answer.AccessToken), nil
}

// tokenURL allows plain HTTP only back to a registry that is itself reached that way.
func tokenURL(challenge string, registry *url.URL) (*url.URL, error) {
	given := map[string]string{}
	for _, match := range regexp.MustCompile(`(\w+)="([^"]*)"`).FindAllStringSubmatch(challenge, -1) {
		given[strings.ToLower(match[1])] = match[2]
	}
	service, err := url.Parse(given["realm"])
	if err != nil || (service.Scheme != "https" && (service.Scheme != registry.Scheme || service.Host != registry.Host)) {
		return nil, errors.New("the registry names no service for it that is reached over HTTPS")
	}
	query := service.Query()
	for _, key := range []string{"service", "scope"} {
		if given[key] != "" {
			query.Set(key, given[key])
		}
	}
	service.RawQuery = query.Encode()
	return service, nil
}
