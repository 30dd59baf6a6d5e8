package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/fleetreport"
)

func TestFactsAreSortedAndBounded(t *testing.T) {
	var report fleetreport.Report
	warnings := addFacts(&report, map[string]string{
		"app.shop": "1.2", "acme_fan": "slow\x1b[2J\n", "acme_long": strings.Repeat("é", 500), "Acme-Bad": "x", "site": "x",
		"backup_time": "2027-01-01T00:00:00Z", "future_time": "2099-01-01T00:00:00Z", "odd_time": "noon",
	}, time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC))
	got := fmt.Sprint(report.Apps, report.Events, report.Facts)
	want := "map[shop:1.2] map[backup:2027-01-01 00:00:00 +0000 UTC] map[acme_fan:slow [2J acme_long:" +
		strings.Repeat("é", 100) + "…]"
	if got != want || len(warnings) != 3 {
		t.Errorf("got %s with %q", got, warnings)
	}

	many := map[string]string{}
	for i := range maxFacts + 2 {
		many[fmt.Sprint("acme_", i)] = "x"
	}
	if warnings = addFacts(&report, many, time.Now()); len(report.Facts) != maxFacts || len(warnings) != 2 {
		t.Errorf("got %d facts with %q", len(report.Facts), warnings)
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	const good = `url = "https://monitor.example.com/api/v1/write"` + "\n"
	device := plugintest.New(t, New())
	for table, want := range map[string]string{
		`url = "monitor.example.com:9090"`:                              "url: must be a URL",
		`url = "https://monitor.example.com/"`:                          "url: needs the path",
		`url = "https://me:hush@monitor.example.com/a"`:                 "url: cannot contain a user",
		`log_url = "https://monitor.example.com/a"`:                     "log_url: needs url",
		good + `ca = "/etc/ca.pem"`:                                     "ca: must be a certificate",
		good + `every = "1h"`:                                           "every: must be from",
		good + `site = "a\tb"`:                                          "site: must be one line",
		good + `username = "a:b"`:                                       "username: cannot contain a colon",
		good + `password = "hush"`:                                      "password: needs a username",
		"url = 'HTTP://example.com/a'\nusername = 'a'\npassword='hush'": "password: would be sent in the clear",
	} {
		_, err := device.TryDescribe(table)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hush") {
			t.Errorf("%s: got %s, want %s", table, text, want)
		}
	}
}

func TestAPastedTableIsAsGoodAsACleanOne(t *testing.T) {
	_, ca := serverCertificate(t, time.Now(), time.Now())
	pasted := config{
		URL: " https://example.com/a ", Username: "a ", Password: "hush\r\n", Every: time.Minute,
		CA: "\r\n    " + strings.ReplaceAll(ca, "\n", "\r\n    "),
	}
	got := pasted.endpoint(pasted.URL)
	if err := pasted.Validate(); err != nil || got.URL+got.Username+got.Password != "https://example.com/aahush" {
		t.Errorf("got %+v, %v", got, err)
	}
}
