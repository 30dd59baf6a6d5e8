package download

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

// Package image/publish tries each kind of login on a real server.
func TestALoginGoesOnlyUnderItsPrefix(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(r.Header.Get("Authorization")))
	}
	elsewhere := httptest.NewServer(http.HandlerFunc(echo))
	defer elsewhere.Close()
	mux := http.NewServeMux()
	mux.HandleFunc("/", echo)
	mux.Handle("/fleet/moved", http.RedirectHandler(elsewhere.URL+"/fleet/file", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()
	for _, login := range []Login{{}, {Region: "de"}, {Registry: true}} {
		login.Prefix, login.Username, login.Password = server.URL+"/fleet", "me", "secret"
		for path, want := range map[string]bool{"/fleet/file": true, "/fleet2/file": false, "/fleet/moved": false} {
			from := &Server{url: server.URL + path, client: &http.Client{Transport: login.Transport(&http.Transport{})}}
			sent, _, err := Read(t.Context(), from, 0, ToEnd)
			if from.Close(); err != nil || (len(sent) > 0) != want {
				t.Errorf("%+v sent %q to %s: %v", login, sent, path, err)
			}
		}
	}
}

func TestAPasswordGoesToNoTokenServiceInTheClear(t *testing.T) {
	for registry, allowed := range map[url.URL]bool{
		{Scheme: "https", Host: "auth.example.com"}: false,
		{Scheme: "http", Host: "example.com"}:       false,
		{Scheme: "http", Host: "auth.example.com"}:  true,
	} {
		if _, err := tokenURL(`realm="http://auth.example.com/token",service="a"`, &registry); (err == nil) != allowed {
			t.Errorf("from %s: got %v", &registry, err)
		}
	}
}
