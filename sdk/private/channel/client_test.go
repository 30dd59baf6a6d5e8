package channel

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/download"
)

// site is a folder, with one client that reads it as a stick and one that reads it through a web server.
type site struct {
	*testing.T
	stick, web Client
	// answers has the status of each answer.
	answers *[]int
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newSite(t *testing.T) site {
	dir := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	s := site{T: t, answers: new([]int)}
	client := func(address string) Client {
		location, err := ParseLocation(address)
		must(t, err)
		return Client{Location: location, Name: "stable", Keys: trusting(1)}
	}
	s.stick, s.web = client(dir), client(server.URL)
	s.web.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := server.Client().Transport.RoundTrip(r)
		if err == nil {
			*s.answers = append(*s.answers, response.StatusCode)
		}
		return response, err
	})
	return s
}

func (s site) put(signed []byte) {
	file, modified := s.stick.Location.index("stable"), day(1)
	if info, err := os.Stat(file); err == nil {
		modified = info.ModTime().Add(time.Second)
	}
	must(s.T, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, signed, 0o644),
		os.Chtimes(file, modified, modified)))
}

func (s site) poll(c Client, last Copy, wantSerial int64) Copy {
	s.Helper()
	got, next, err := c.Poll(s.Context(), last)
	if err != nil || got.Serial != wantSerial {
		s.Fatalf("got serial %d and %v, want %d", got.Serial, err, wantSerial)
	}
	return next
}

func (s site) wantRefused(last Copy, want error) {
	s.Helper()
	for _, c := range []Client{s.web, s.stick} {
		if _, kept, err := c.Poll(s.Context(), last); !errors.Is(err, want) || !bytes.Equal(kept.Signed, last.Signed) {
			s.Errorf("from the %s: got %v and the copy %s, want %v", c.Location.Kind, err, kept.Signed, want)
		}
	}
}

func TestAnUnchangedChannelTakesOneRequestWithNoBody(t *testing.T) {
	s := newSite(t)
	s.put(sign(t, stable(1), 1))
	last := s.poll(s.web, s.poll(s.web, Copy{}, 1), 1)
	s.put(sign(t, stable(2), 1))
	s.poll(s.web, last, 2)
	if got := *s.answers; len(got) != 3 || got[1] != http.StatusNotModified {
		t.Errorf("the answers were %v", got)
	}
}

func TestAReplayedOrForgedChannelIsRefused(t *testing.T) {
	s := newSite(t)
	s.wantRefused(Copy{}, fs.ErrNotExist)
	s.put(sign(t, stable(5), 1))
	for _, last := range []Copy{s.poll(s.web, Copy{}, 5), s.poll(s.stick, Copy{}, 5)} {
		s.put(sign(t, stable(4), 1))
		s.wantRefused(last, ErrReplayed)
		s.put(sign(t, stable(6), 2))
		s.wantRefused(last, ErrUntrusted)
	}
}

func TestACopyThatNoLongerVerifiesSetsNoBound(t *testing.T) {
	s := newSite(t)
	s.put(sign(t, stable(5), 1))
	fetched := s.poll(s.web, Copy{}, 5)
	for _, signed := range [][]byte{sign(t, stable(1<<60), 2), fetched.Signed[:100]} {
		last := fetched
		last.Signed = signed
		s.poll(s.web, last, 5)
	}
}

func TestAFileOverTheLimitIsRefused(t *testing.T) {
	s := newSite(t)
	s.put(make([]byte, 4*MaxSize))
	for _, c := range []Client{s.web, s.stick} {
		_, _, err := c.Poll(t.Context(), Copy{})
		wantError(t, err, "over the limit")
	}
}

func TestAnOutageIsToldFromARefusal(t *testing.T) {
	s := newSite(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	s.web.Location.Host = server.Listener.Addr().String()
	if _, _, err := s.web.Poll(t.Context(), Copy{}); !errors.Is(err, download.ErrRefused) {
		t.Errorf("got %v", err)
	}
	server.Close()
	if _, _, err := s.web.Poll(t.Context(), Copy{}); !errors.Is(err, download.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestLocationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"/srv/fleet/":                                  "/srv/fleet/stable/channel.json",
		" https://example.com ":                        "https://example.com/stable/channel.json",
		"HTTP://example.com:8080//my%20fleet/":         "http://example.com:8080/my%20fleet/stable/channel.json",
		"oci://registry/acme/fleet":                    "https://registry/v2/acme/fleet/manifests/stable",
		"oci:http://[::1]:5000/fleet/":                 "http://[::1]:5000/v2/fleet/manifests/stable",
		"s3:https://s3.eu-west-1.example.com/b/p":      "https://s3.eu-west-1.example.com/b/p/stable/channel.json eu-west-1",
		"s3:https://s3.example.com/b":                  "https://s3.example.com/b/stable/channel.json us-east-1",
		"s3:http://store.example.com:9000/b?region=de": "http://store.example.com:9000/b/stable/channel.json de",
	} {
		location, err := ParseLocation(text)
		if got := strings.TrimSpace(location.index("stable") + " " + location.Region); err != nil || got != want {
			t.Errorf("%q: got %q and %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                                  "must be https://",
		"s3://bucket/prefix":                "s3:https://HOST/BUCKET",
		"ftp://example.com":                 "must be https://",
		"https:/example.com":                "must be https://",
		"https://me:secret@example.com":     "must not contain a user",
		"https://example.com/?token=secret": "nothing after its path",
		"https://example.com/stable/" + IndexName: "must end before",
		"s3:https://example.com":                  "must name a bucket",
		"oci://example.com/fleet:stable":          "without a tag",
	} {
		_, err := ParseLocation(text)
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q is quoted in: %v", text, err)
		}
	}
}
