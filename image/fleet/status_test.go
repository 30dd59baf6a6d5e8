package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/fleet/fleettest"
	"keelson.dev/keelson/sdk/private/fleetreport"
)

const day = 24 * time.Hour

func report(site, device string, changes ...func(*fleetreport.Report)) fleetreport.Report {
	r := fleetreport.Report{
		Site: site, Device: device, Every: fleetreport.DefaultEvery, Ready: true, Sentence: "ready",
		Board: "till", OS: "1.0", Keelson: "v1", Kubernetes: "1.37.2", Apps: map[string]string{"shop": "4"},
	}
	for _, change := range changes {
		change(&r)
	}
	return r
}

func unready(sentence string, since time.Duration) func(*fleetreport.Report) {
	return func(r *fleetreport.Report) {
		r.Ready, r.Component, r.Sentence, r.UnreadyFor = false, "etcd", sentence, since
	}
}

// push sends reports oldest first, with one request for those of one time.
func push(t *testing.T, url string, reports []fleetreport.Stamped) {
	t.Helper()
	client, err := fleetreport.NewClient(fleetreport.Endpoint{URL: url + "/api/v1/write"})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	slices.SortStableFunc(reports, func(a, b fleetreport.Stamped) int { return a.Time.Compare(b.Time) })
	for len(reports) > 0 {
		n := 1
		for n < len(reports) && reports[n].Time.Equal(reports[0].Time) {
			n++
		}
		if err := client.Write(t.Context(), reports[:n]...); err != nil {
			t.Fatal(err)
		}
		reports = reports[n:]
	}
}

// smallFleet starts a Prometheus that has heard from one device of each kind.
func smallFleet(t *testing.T) (url string, now time.Time) {
	url, now = fleettest.Prometheus(t, "--storage.tsdb.retention.time=60d"), time.Now().Truncate(time.Second)
	ago := func(age time.Duration, r fleetreport.Report) fleetreport.Stamped {
		return fleetreport.Stamped{Time: now.Add(-age), Report: r}
	}
	upgraded := func(r *fleetreport.Report) {
		r.OS, r.Apps, r.Events = "2.0", map[string]string{"till": "1"}, map[string]time.Time{"backup": now.Add(-time.Hour)}
		r.Facts = map[string]string{"upgrade_phase": "Committed", "channel_wanted": "2.0"}
	}
	fellBack := func(r *fleetreport.Report) {
		r.Facts = map[string]string{"upgrade_phase": "FellBack", "upgrade_version": "2.0", "upgrade_reason": "no disk"}
	}
	overdue := func(r *fleetreport.Report) { r.Facts = map[string]string{"backup": "overdue"} }
	push(t, url, []fleetreport.Stamped{
		ago(40*day, report("retired", "a")),
		ago(9*day+time.Hour, report(`far (away) "1"`, `a\b`)),
		ago(9*day, report(`far (away) "1"`, `a\b`, unready("the disk is gone", 0))),
		ago(3*time.Hour, report("half", "b")),
		ago(52*time.Minute, report("lately", "a")),
		ago(20*time.Minute, report("fell-back", "a", fellBack)),
		ago(20*time.Minute, report("upgraded", "a", fellBack, unready("etcd is starting", 0))),
		ago(14*time.Minute, report("upgraded", "a", upgraded)),
		ago(12*time.Minute, report("stuck", "a", unready("etcd is starting", 0))),
		ago(6*time.Minute, report("stuck", "a", unready("etcd has failed", 6*time.Minute))),
		ago(5*time.Minute, report("half", "a", overdue)),
		ago(3*time.Minute, report("starting", "a", unready("etcd is starting", 0))),
	})
	return url, now
}

func TestStatusTellsWhoIsSilentAndWhoIsStuck(t *testing.T) {
	t.Parallel()
	url, now := smallFleet(t)
	status, err := fleet.Source{URL: url + "/api/v1/write"}.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := status.Print(&text); err != nil {
		t.Fatal(err)
	}
	at := func(age time.Duration) string { return now.Add(-age).UTC().Format("2006-01-02 15:04 MST") }
	want := `SITE            DEVICES  STATE     HEARD    OS   WANTED  KUBERNETES  APPS
far (away) "1"  1        silent    9d ago   1.0  -       1.37.2      shop=4
fell-back       1        failed    20m ago  1.0  -       1.37.2      shop=4
half            2        silent    3h ago   1.0  -       1.37.2      shop=4
lately          1        silent    52m ago  1.0  -       1.37.2      shop=4
starting        1        starting  3m ago   1.0  -       1.37.2      shop=4
stuck           1        stuck     6m ago   1.0  -       1.37.2      shop=4
upgraded        1        ready     14m ago  2.0  2.0     1.37.2      till=1

SITE            DEVICE  STATE           WHY
half            a       ready           backup overdue
starting        a       starting        etcd is starting
fell-back       a       failed          release 2.0: FellBack: no disk
stuck           a       stuck for 12m   etcd has failed
far (away) "1"  a\b     silent for 9d   last heard at ` + at(9*day) + `: the disk is gone
half            b       silent for 3h   last heard at ` + at(3*time.Hour) + `: ready
lately          a       silent for 52m  last heard at ` + at(52*time.Minute) + `: ready

Sites: 1 ready, 1 starting, 1 failed, 1 stuck, 3 silent. Devices: 7 on 1.0, 1 on 2.0.
`
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Error(diff)
	}
	upgraded := fleet.Device{
		Site: "upgraded", Name: "a", State: fleet.Ready, LastSeen: now.Add(-14 * time.Minute), Ready: true, Sentence: "ready",
		Board: "till", OS: "2.0", Keelson: "v1", Kubernetes: "1.37.2", Apps: map[string]string{"till": "1"},
		Facts: map[string]string{"upgrade_phase": "Committed", "channel_wanted": "2.0"}, LastBackup: now.Add(-time.Hour),
	}
	if diff := cmp.Diff(upgraded, status.Sites[len(status.Sites)-1].Devices[0]); diff != "" {
		t.Error(diff)
	}
	for since, sites := range map[time.Duration]int{day: 6, 50 * day: 8} {
		if status, err = (fleet.Source{URL: url, Since: since}).Status(t.Context()); len(status.Sites) != sites {
			t.Errorf("since %s there are %d sites, want %d: %v", since, len(status.Sites), sites, err)
		}
	}
}

func TestAReadyDeviceThatDoesNotFollowItsChannelHasAProblem(t *testing.T) {
	for outcome, want := range map[string]string{"unreachable": "why", "left": "why", "waiting": "", "current": ""} {
		device := fleet.Device{Ready: true, Facts: map[string]string{"channel_outcome": outcome, "channel_reason": "why"}}
		if got := device.Problem(); got != want {
			t.Errorf("%s: got %q, want %q", outcome, got, want)
		}
	}
}

func TestTheTotalsDoNotHideAnAppThatIsDown(t *testing.T) {
	status := fleet.Status{Sites: []fleet.Site{
		{State: fleet.Ready, Devices: []fleet.Device{{State: fleet.Ready, Ready: true}}},
		{State: fleet.Ready, Devices: []fleet.Device{{State: fleet.Ready, Ready: true, Detail: "shop keeps crashing"}}},
	}}
	var text strings.Builder
	if err := status.Print(&text); err != nil || !strings.Contains(text.String(), "Sites: 2 ready (1 with a problem).") {
		t.Errorf("got %s, %v", &text, err)
	}
}

func TestADevicesTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	const text = "a\x1b]0;title\a\x1b[2J\u009b1m\r\n\t\v\f\u202e\u2028\x7fz"
	url := fleettest.Prometheus(t)
	push(t, url, []fleetreport.Stamped{{Time: time.Now().Add(-time.Minute), Report: fleetreport.Report{
		Site: text, Device: text, Every: time.Hour, Board: text, OS: text, Keelson: text, Kubernetes: text,
		Sentence: strings.Repeat(text, 1000), Component: text, Detail: text, Apps: map[string]string{text: text},
		Facts: map[string]string{"channel_outcome": "failed", "channel_reason": text, "channel_wanted": text},
	}}})
	status, err := fleet.Source{URL: url}.Status(t.Context())
	var out strings.Builder
	if err != nil || status.Print(&out) != nil || json.NewEncoder(&out).Encode(status) != nil {
		t.Fatal(err)
	}
	got := strings.ReplaceAll(out.String(), "\n", "")
	if strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) || strings.Contains(got, `\u00`) ||
		strings.Count(out.String(), "\n") != 8 || len(got) > 4000 {
		t.Errorf("it prints %q", out.String())
	}
}

func TestAnEmptyServerHasNoSites(t *testing.T) {
	t.Parallel()
	status, err := fleet.Source{URL: fleettest.Prometheus(t)}.Status(t.Context())
	if text, _ := json.Marshal(status.Sites); err != nil || string(text) != "[]" {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch first, _, _ := strings.Cut(r.URL.Path[1:], "/"); first {
		case "locked":
			w.WriteHeader(http.StatusUnauthorized)
		case "busy":
			_, _ = fmt.Fprint(w, `{"status":"error","error":"too many\u001b samples"}`)
		case "partial":
			_, _ = fmt.Fprint(w, `{"status":"success","warnings":["a store is down"],"data":{}}`)
		case "broken":
			panic(http.ErrAbortHandler)
		default:
			_, _ = fmt.Fprint(w, "<html>")
		}
	}))
	defer server.Close()
	base := strings.Replace(server.URL, "//", "//me:hush@", 1)
	for url, want := range map[string]string{
		base + "/locked": "give a user who may read", base + "/busy": "too many  samples", base: "not as Prometheus does",
		base + "/partial": "may have left devices out", base + "/broken": "cannot reach", "me:hush@monitor": "must be a URL",
	} {
		_, err := fleet.Source{URL: url}.Status(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hush") {
			t.Errorf("%s: got %s, want %s", url, text, want)
		}
	}
}

func TestNoDeviceIsLostOrDoubledWhenThousandsAreSilent(t *testing.T) {
	t.Parallel()
	url, now := fleettest.Prometheus(t), time.Now()
	var reports []fleetreport.Stamped
	for i := range 2100 {
		// Every site has the same few names, so that a query for some devices matches others too.
		r := report(fmt.Sprint("site-", i/3), fmt.Sprint("node-", i%3), func(r *fleetreport.Report) { r.OS = fmt.Sprint(i) })
		reports = append(reports, fleetreport.Stamped{Time: now.Add(-time.Hour - time.Duration(i%7)*10*time.Hour), Report: r})
	}
	push(t, url, reports)
	status, err := fleet.Source{URL: url}.Status(t.Context())
	if err != nil || len(status.Sites) != 700 {
		t.Fatalf("%d sites: %v", len(status.Sites), err)
	}
	for _, site := range status.Sites {
		var number int
		_, _ = fmt.Sscanf(site.Name, "site-%d", &number)
		if len(site.Devices) != 3 || site.State != fleet.Silent || site.Devices[2].OS != fmt.Sprint(3*number+2) {
			t.Fatalf("got %+v", site)
		}
	}
}
