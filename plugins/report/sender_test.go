package report

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fleetreport"
)

func (r *rig) hasWritten() bool {
	files, _ := filepath.Glob(filepath.Join(r.root, filepath.Dir(backlogFile), "*"))
	return len(files) > 0
}

func (r *rig) seriesWith(text string) (names []string) {
	for name := range r.series {
		if strings.Contains(name, text) {
			names = append(names, name)
		}
	}
	return names
}

func TestADeviceIn1970ReportsByTheServersClockAndWritesNothing(t *testing.T) {
	r := newRig(t)
	start := r.server
	r.run(day, steadily(healthy()))
	beats := r.heartbeats()
	if len(beats) < 68 || len(beats) > 72 || beats[0].Sub(start) != step || len(r.series) != 10 {
		t.Errorf("%d series, with heartbeats at %s", len(r.series), beats)
	}
	if entries, _ := os.ReadDir(r.root); len(entries) > 0 {
		t.Errorf("it has written %s", entries)
	}
}

func TestAChangeDoesNotWaitForTheHeartbeat(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute, steadily(healthy()))
	r.run(2*step, steadily(stuckOn("checkout is starting")))
	if len(r.seriesWith("checkout is starting")) != 1 {
		t.Errorf("the server has only %q", r.seriesWith(fleetreport.MetricStatus))
	}
}

func TestAChangingSentenceLeavesRoomForAnUpgradesOutcome(t *testing.T) {
	r := newRig(t)
	r.run(6*time.Hour, func(elapsed time.Duration) fleetreport.Report {
		return stuckOn("checkout is waiting for " + strings.Repeat("x", int(elapsed/time.Minute)))
	})
	fellBack := healthy()
	fellBack.Facts["upgrade_phase"] = "FellBack"
	r.run(time.Minute, steadily(fellBack))
	if len(r.seriesWith("FellBack")) != 1 {
		t.Errorf("the server has only %q", r.seriesWith(fleetreport.MetricFacts))
	}
}

func TestSentencesMakeFewSeries(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		sentence func() string
		most     int
		last     string
	}{
		"with a number": {func() string {
			return fmt.Sprintf("checkout is waiting for 2 pods since %ds ago", random.Int())
		}, 2, "checkout is waiting for 2 pods since … ago"},
		"with new words": {func() string {
			return "checkout is waiting for " + strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(random.Int()))
		}, maxWordings + 1, `checkout needs attention: see "keelson why" on the device`},
	} {
		r := newRig(t)
		r.run(day, func(time.Duration) fleetreport.Report { return stuckOn(c.sentence()) })
		if got := r.seriesWith(fleetreport.MetricStatus); len(got) > c.most || len(r.seriesWith(c.last)) != 1 {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestAnOutageIsMadeUpForWithinBounds(t *testing.T) {
	for outage, want := range map[time.Duration]int{10 * time.Hour: 28, 4 * day: maxBacklog} {
		r := newRig(t)
		r.run(time.Minute, steadily(healthy()))
		r.answer(always(http.StatusServiceUnavailable))
		r.run(outage, steadily(healthy()))
		if _, problem := r.sender.observe(healthy()); r.hasWritten() || !strings.Contains(fmt.Sprint(problem), "503") {
			t.Errorf("after %s: written to flash: %t; problem: %v", outage, r.hasWritten(), problem)
		}
		r.answer(always(http.StatusNoContent))
		r.run(22*time.Minute, steadily(healthy()))
		_, problem := r.sender.observe(healthy())
		if got := len(r.heartbeats()); got < want || got > want+4 || problem != nil {
			t.Errorf("after %s the server has %d heartbeats, want %d; problem: %v", outage, got, want, problem)
		}
	}
}

func TestAChangeInAnOutageOutlastsAPowerCut(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute, steadily(healthy()))
	r.answer(always(http.StatusBadGateway))
	r.run(time.Hour, steadily(healthy()))
	broke := r.server
	r.run(time.Hour, steadily(stuckOn("the disk is gone")))

	r.boot()
	r.run(time.Hour, steadily(healthy()))
	r.answer(always(http.StatusNoContent))
	r.run(22*time.Minute, steadily(healthy()))
	names := r.seriesWith("the disk is gone")
	if len(names) != 1 || r.series[names[0]][0].Sub(broke).Abs() > time.Minute || r.hasWritten() {
		t.Errorf("it broke at %s; the server has %v; a file is left: %t", broke, r.series, r.hasWritten())
	}
}

func TestTheBacklogGoesUnderTheNameThatTheDeviceHasNow(t *testing.T) {
	r, unnamed := newRig(t), healthy()
	unnamed.Site, unnamed.Device = "localhost", "localhost"
	r.answer(always(http.StatusUnauthorized))
	r.run(time.Minute, steadily(unnamed))
	r.answer(always(http.StatusNoContent))
	if r.run(time.Minute, steadily(healthy())); len(r.seriesWith("localhost")) > 0 || len(r.heartbeats()) != 2 {
		t.Errorf("the server has %v", r.series)
	}
}

func TestABacklogThatAlwaysFailsIsGivenUp(t *testing.T) {
	r := newRig(t)
	r.answer(always(http.StatusBadGateway))
	r.run(10*time.Minute, steadily(healthy()))
	// Each attempt asks for the date, and then sends the backlog.
	first := r.requests + 1
	r.answer(func(request int) int {
		if n := request - first; n%2 == 1 && n < 2*maxBatchFailures {
			return http.StatusInternalServerError
		}
		return http.StatusNoContent
	})
	back := r.server
	r.run(2*time.Hour, steadily(healthy()))
	if beats := r.heartbeats(); len(beats) == 0 || beats[0].Before(back) {
		t.Errorf("it was back at %s, and has heartbeats at %s", back, beats)
	}
}

func TestABadBacklogBlocksNothing(t *testing.T) {
	for _, content := range []string{"", `[{"time":"2027-02`, `[{"time":"2099-01-01T00:00:00Z","report":{}}]`} {
		r := newRig(t)
		file := filepath.Join(r.root, backlogFile)
		if err := durable.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if r.run(time.Minute, steadily(healthy())); len(r.heartbeats()) != 1 || r.hasWritten() {
			t.Errorf("with %q: heartbeats at %s; a file is left: %t", content, r.heartbeats(), r.hasWritten())
		}
	}
}

func TestALinkThatComesUpIsUsedSoon(t *testing.T) {
	r, down, dials := newRig(t), true, 0
	endpoint := r.config.endpoint(r.config.URL)
	endpoint.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials++; down {
			return nil, &net.OpError{Op: "dial", Err: errors.New("network is unreachable")}
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	r.sender.courier.client, _ = fleetreport.NewClient(endpoint)
	r.run(time.Minute, steadily(healthy()))
	down = false
	if r.run(time.Minute, steadily(healthy())); len(r.heartbeats()) != 2 {
		t.Errorf("heartbeats at %s", r.heartbeats())
	}
	down, dials = true, 0
	if r.run(day, flapping()); dials > 110 {
		t.Errorf("%d attempts in a day without a link", dials)
	}
}

func TestAHostThatHangsFallsSilent(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute, steadily(healthy()))
	r.device = r.device.Add(staleAfter)
	if _, fresh := r.sender.due(); fresh {
		t.Error("what no Check has confirmed is still sent")
	}
}

func TestACertificateMayBeAheadOfTheClockButNotBehindIt(t *testing.T) {
	const year = 365 * day
	_, otherCA := serverCertificate(t, time.Now().Add(-year), time.Now().Add(3*year))
	for _, c := range []struct {
		from     time.Duration
		ca, want string
	}{{from: year, want: "<nil>"}, {from: -year, want: "has expired"}, {year, otherCA, "unknown authority"}} {
		certificate, ca := serverCertificate(t, time.Now().Add(c.from), time.Now().Add(c.from+day))
		r := unconnectedRig(t)
		server := httptest.NewUnstartedServer(r)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		server.StartTLS()
		if r.config.URL, r.config.CA = server.URL+"/api/v1/write", ca; c.ca != "" {
			r.config.CA = c.ca
		}
		r.boot()
		for range 2 {
			if err := r.sender.courier.client.Write(t.Context()); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("valid from %s on: got %v, want %s", c.from, err, c.want)
			}
			r.sender.courier.client.Close()
		}
		server.Close()
	}
}

func TestALoginPageIsNoSuccess(t *testing.T) {
	r := unconnectedRig(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/login" {
			http.Redirect(w, request, "/login", http.StatusFound)
		}
	}))
	defer server.Close()
	r.config.URL = server.URL + "/push?token=hush"
	r.boot()
	r.run(time.Minute, steadily(healthy()))
	_, problem := r.sender.observe(healthy())
	if text := fmt.Sprint(problem); !strings.Contains(text, "302 Found; check the URL") || strings.Contains(text, "hush") {
		t.Errorf("the problem is %s", text)
	}
}
