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
