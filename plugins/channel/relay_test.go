package channel

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/download"
)

func TestTheRelayGivesWhatItsSourceWould(t *testing.T) {
	const content = "0123456789"
	for kind, handler := range map[string]http.HandlerFunc{
		"ranges": func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		},
		"no ranges": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) },
		"no length": func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			_, _ = io.WriteString(w, content)
		},
	} {
		origin := httptest.NewServer(handler)
		source := download.NewServer(origin.URL, &http.Transport{})
		relayed := httptest.NewServer(&relay{files: map[string]download.Source{"sum": source}})
		through := download.NewServer(relayed.URL+"/sum?attempt=1", &http.Transport{})
		for _, part := range [][2]int64{{0, download.ToEnd}, {0, 1}, {3, 4}, {3, download.ToEnd}, {8, 9}, {10, 1}, {20, 1}} {
			want, _, wantErr := download.Read(t.Context(), source, part[0], part[1])
			got, _, err := download.Read(t.Context(), through, part[0], part[1])
			if string(got) != string(want) || err != nil || wantErr != nil {
				t.Errorf("%s, %v: got %q and %v, want %q and %v", kind, part, got, err, want, wantErr)
			}
		}
		probe, err := through.Open(t.Context(), 0, 1)
		must(t, err)
		if must(t, probe.Close()); probe.Ranged != (kind == "ranges") {
			t.Errorf("%s: a probe finds ranges: %t", kind, probe.Ranged)
		}
		if _, err := fetch(t.Context(), relayed.URL+"/other"); err == nil {
			t.Error("it serves a file that it was not given")
		}
		relayed.Close()
		origin.Close()
	}
}
