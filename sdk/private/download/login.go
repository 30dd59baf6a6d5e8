package download

import (
	"net/http"
	"strings"
)

// Login is a credential for the files under one URL. It keeps the secret out of those URLs, which are
// stored in the cluster and shown to people.
type Login struct {
	// Prefix is a URL without a slash at its end.
	Prefix string `json:"prefix"`
	// Username and Password are for basic authentication, or are a bucket's access key and secret key.
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// Region is set for an S3 bucket, whose requests are signed.
	Region string `json:"region,omitempty"`
	// Registry is set for an OCI registry, which may ask for a token, even of nobody in particular.
	Registry bool `json:"registry,omitempty"`
}

// Transport adds the login to requests without a body under its prefix, and so to no redirect that leads elsewhere.
func (l Login) Transport(base http.RoundTripper) http.RoundTripper {
	return &loginTransport{login: l, base: base}
}

type loginTransport struct {
	login Login
	base  http.RoundTripper
	token registryToken
}

func (t *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.login.Prefix == "" || !strings.HasPrefix(request.URL.String(), t.login.Prefix+"/") {
		return t.base.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	switch {
	case t.login.Username == "" && t.login.Password == "":
	case t.login.Region != "":
		t.login.signForS3(request)
	default:
		request.SetBasicAuth(t.login.Username, t.login.Password)
	}
	if t.login.Registry {
		return t.askRegistry(request)
	}
	return t.base.RoundTrip(request)
}

// CloseIdleConnections is what http.Client looks for.
func (t *loginTransport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}
