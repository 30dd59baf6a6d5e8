package download

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

const text = "0123456789"

func serve(t *testing.T, handler http.HandlerFunc) *Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewServer(server.URL+"/file?token=secret", &http.Transport{})
}

func ranges(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
}

func noRanges(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }

func TestEverySourceGivesTheSameParts(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	sources := map[string]Source{"file": LocalFile(file), "ranges": serve(t, ranges), "no ranges": serve(t, noRanges)}
	for name, from := range sources {
		for want, at := range map[string][2]int64{"234": {2, 3}, "789": {7, ToEnd}, "89": {8, 5}, "": {10, 5}} {
			if got, size, err := Read(t.Context(), from, at[0], at[1]); string(got) != want || size != 10 || err != nil {
				t.Errorf("%s, at %v: got %q of %d bytes, %v", name, at, got, size, err)
			}
		}
	}
}

func TestResumeAsksOnlyForTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	var asked []string
	from := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if asked = append(asked, r.Header.Get("Range")); len(asked) > 1 {
			ranges(w, r)
			return
		}
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, text[:4])
	})
	if _, err := Resume(t.Context(), from, path, 10, nil); err == nil || errors.Is(err, sdk.ErrPermanent) {
		t.Fatalf("a broken connection gave %v", err)
	}
	resumed, err := Resume(t.Context(), from, path, 10, nil)
	if got, _ := os.ReadFile(path); !resumed || err != nil || string(got) != text || asked[1] != "bytes=4-" {
		t.Errorf("got %q, %t, %v, after asking for %v", got, resumed, err, asked)
	}
}

func TestResumeSaysWhatIsWrong(t *testing.T) {
	for want, c := range map[string]struct {
		handler http.HandlerFunc
		size    int64
		kind    error
	}{
		"is truncated": {ranges, 11, sdk.ErrPermanent},
		"is too long":  {noRanges, 9, sdk.ErrPermanent},
		"404":          {http.NotFound, 10, sdk.ErrPermanent},
		"more room":    {ranges, 1 << 60, ErrNoRoom},
	} {
		_, err := Resume(t.Context(), serve(t, c.handler), filepath.Join(t.TempDir(), "file"), c.size, nil)
		if got := fmt.Sprint(err); !errors.Is(err, c.kind) || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type instant []byte

func (i instant) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(i)), ContentLength: -1}, nil
}

func TestTheCapHoldsAcrossParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, err := FromURL(t.Context(), memhost.New(t.TempDir()).Host(), "http://releases.invalid/file", 1000)
		if err != nil {
			t.Fatal(err)
		}
		from.client.Transport = make(instant, 100_000)
		began := time.Now()
		for range 3 {
			if _, _, err := Read(t.Context(), from, 0, ToEnd); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began).Round(time.Second); took != 300*time.Second {
			t.Errorf("300 kB at 1 kB a second took %s", took)
		}
	})
}
