package report

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

// rig runs a sender through days in simulated time, against a server that takes whatever it is sent.
// What the real Prometheus takes is tested in cmd/keelson-plugins.
type rig struct {
	t      *testing.T
	root   string
	config config
	sender *sender

	mu sync.Mutex
	// device and server are the two calendars, which start 57 years apart.
	device, server time.Time
	// status is the server's answer, by the number of the request.
	status   func(request int) int
	requests int
	// series has the times of the samples that it has taken, by their labels' values.
	series map[string][]time.Time
}

func newRig(t *testing.T) *rig {
	r := unconnectedRig(t)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.config.URL = server.URL + "/api/v1/write"
	r.boot()
	return r
}

func unconnectedRig(t *testing.T) *rig {
	return &rig{
		t: t, root: t.TempDir(), config: defaults(), server: time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC),
		status: always(http.StatusNoContent), series: map[string][]time.Time{},
	}
}

func always(status int) func(int) int { return func(int) int { return status } }

// boot starts a new process, in 1970.
func (r *rig) boot() {
	path := func(name string) string { return filepath.Join(r.root, name) }
	c, err := newCourier(r.config, path, nil, &memory{})
	if err != nil {
		r.t.Fatal(err)
	}
	r.device = time.Unix(0, 0)
	c.now = func() time.Time { return r.device }
	r.sender = newSender(c, r.config.Every, hclog.NewNullLogger())
}

// step is short against all that the tests wait for. A device's state changes only at a multiple of stride.
const step, stride = 5 * time.Second, time.Minute

// run has a Check see the device at each stride, and at each step that has an attempt or follows one.
func (r *rig) run(length time.Duration, state func(elapsed time.Duration) fleetreport.Report) {
	var next time.Time
	for elapsed := time.Duration(0); elapsed < length; elapsed += step {
		if elapsed%stride == 0 || !next.After(r.device) {
			if next, _ = r.sender.observe(state(elapsed)); !next.After(r.device) {
				r.sender.attempt(r.t.Context())
			}
		}
		r.mu.Lock()
		r.device, r.server = r.device.Add(step), r.server.Add(step)
		r.mu.Unlock()
	}
}

func (r *rig) answer(status func(int) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	body, err := snappy.Decode(nil, body)
	if err != nil {
		r.t.Error(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	status := r.status(r.requests)
	if status == http.StatusNoContent {
		r.take(body)
	}
	w.Header().Set("Date", r.server.Format(http.TimeFormat))
	w.WriteHeader(status)
}

func (r *rig) take(request []byte) {
	for _, series := range fields(request, 1) {
		name := ""
		for _, label := range fields(series, 1) {
			name += string(fields(label, 2)[0]) + "|"
		}
		for _, sample := range fields(series, 2) {
			milliseconds, _ := protowire.ConsumeVarint(sample[10:])
			when, before := time.UnixMilli(int64(milliseconds)), r.series[name]
			if when.After(r.server) || (len(before) > 0 && !when.After(before[len(before)-1])) {
				r.t.Errorf("at %s, %s has a sample of %s after %s", r.server, name, when, before)
			}
			r.series[name] = append(before, when)
		}
	}
}

func fields(message []byte, wanted protowire.Number) (found [][]byte) {
	for len(message) > 0 {
		number, _, tag := protowire.ConsumeTag(message)
		content, size := protowire.ConsumeBytes(message[tag:])
		if message = message[tag+size:]; number == wanted {
			found = append(found, content)
		}
	}
	return found
}

func (r *rig) heartbeats() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.series[fleetreport.MetricHeartbeat+"|store-1042.server-a|store-1042|"]
}

// healthy is a device that uses all of Keelson's features.
func healthy() fleetreport.Report {
	return fleetreport.Report{
		Site: "store-1042", Device: "store-1042.server-a", Every: fleetreport.DefaultEvery, Ready: true, Sentence: "ready",
		Board: "acme-till-server", OS: "2.14.0", Keelson: "v0.9.1", Kubernetes: "1.37.2",
		Apps: map[string]string{"checkout": "4.1.7", "inventory": "12.0.3", "signage": "1.9.0"},
		Facts: map[string]string{
			"backup": "ok", "channel": "stable", "channel_site": "store-1042", "channel_outcome": "current",
			"channel_wanted": "2.14.0", "channel_wanted_apps": "checkout=4.1.7,inventory=12.0.3,signage=1.9.0",
			"sealed_protections": "encrypted,secure-boot,tpm,verity", "upgrade_phase": "Committed", "upgrade_version": "2.14.0",
		},
		Events: map[string]time.Time{"backup": time.Unix(0, 0)},
	}
}

func stuckOn(sentence string) fleetreport.Report {
	report := healthy()
	report.Ready, report.Component, report.Sentence = false, "checkout", sentence
	return report
}

func steadily(report fleetreport.Report) func(time.Duration) fleetreport.Report {
	return func(time.Duration) fleetreport.Report { return report }
}

// flapping loses or regains its readiness each minute.
func flapping() func(time.Duration) fleetreport.Report {
	states := []fleetreport.Report{healthy(), stuckOn("checkout failed and will be retried: Deployment shop/checkout " +
		"has 0 of 2 pods ready: container web of pod checkout-7d9c6b5f8-x2k4q keeps crashing, last with exit code 137; " +
		"this blocks inventory, signage, checkout-migrations and price-sync")}
	return func(elapsed time.Duration) fleetreport.Report { return states[elapsed/time.Minute%2] }
}
