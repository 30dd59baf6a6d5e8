package channel

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/plugintest"
)

func TestAMistakeInTheTableIsNamed(t *testing.T) {
	device := plugintest.New(t, New())
	for table, want := range map[string]string{
		"":                                     "<nil>",
		"url = 'updates.example.com/fleet'":    "url: must begin with https://",
		"url = 'https://me:hunter22@host/a'":   "url: must not contain a user or a password",
		"name = 'Stable'":                      "name:",
		"every = '0s'":                         "every:",
		"site = 'berlin '":                     "site:",
		"labels.site = 'berlin'":               "labels.site:",
		"ca = '/etc/ca.pem'":                   "ca:",
		"password = 'hunter22'":                "password: needs a username",
		"window.start = '22:00'":               "window.end:",
		"window = {start='10pm', end='04:00'}": "window.start:",

		"window = {start = '2:00', end = '4:00', time_zone = 'Europe/Berlin'}": "<nil>",
		"window = {start = '02:00', end = '04:00', time_zone = 'Berlin'}":      "window.time_zone:",
		"window = {start = '02:00', end = '04:00', days = []}":                 "window.days:",
		"window = {start = '02:00', end = '04:00', days = ['Sunday']}":         "window.days",
		"url = 'http://host/a'\nusername = 'me'\npassword = 'hunter22'":        "url: must use https",
		"url = 's3:http://host/a'\nusername = 'me'\npassword = 'hunter22'":     "<nil>",
	} {
		_, err := device.TryDescribe(table)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter22") {
			t.Errorf("%s\ngave %q, want %q", table, got, want)
		}
	}
}

func TestAWindowIsReadAsASpreadsheetSavesIt(t *testing.T) {
	for text, want := range map[string]string{
		"22:00:00": "22:00", "4:00": "04:00", " 04:30 ": "04:30", "23:59:59": "23:59",
		"4:00:00 AM": "04:00", "10:00:00\u202fPM": "22:00", "10:30pm": "22:30", "9:15\u00a0p.m.": "21:15",
		"12:00 AM": "00:00", "12:00 PM": "12:00",
		"13:00 PM": "", "24:00": "", "0.9167": "", "4": "", "2 2:00": "",
	} {
		c := defaults()
		c.Window = &window{Start: text, End: text}
		if w, err := c.maintenance(), c.Validate(); w.Start != want || w.End != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %+v and %v, want %q", text, w, err, want)
		}
	}
}
