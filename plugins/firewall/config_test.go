package firewall

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/plugintest"
)

func TestMistakesAreNamed(t *testing.T) {
	for table, want := range map[string]string{
		`ports.a.port = "22"`:                                   "such as 22/tcp",
		`ports.a.port = "tcp/22"`:                               "such as 22/tcp",
		`ports.a.port = "22/tcp accept"`:                        "such as 22/tcp",
		`ports.a.port = "0/tcp"`:                                "from 1 to 65535",
		`ports.a.port = "1-65536/udp"`:                          "from 1 to 65535",
		`ports.a.port = "20-10/udp"`:                            "swap the numbers",
		`ports.a.from = ["site"]`:                               "ports.a: needs a port",
		`ports.a = {port = "22/tcp", from = ["lan"]}`:           `or "site" or "anywhere"`,
		`site = ["192.0.2.7/24"]`:                               "192.0.2.7 for the one address, or 192.0.2.0/24",
		`site = ["fe80::1%eth0"]`:                               "give an address or a subnet",
		`site = ["anywhere"]`:                                   "give an address or a subnet",
		`trusted_interfaces = ['wg0" accept']`:                  "not an interface's name",
		`trusted_interfaces = ["*"]`:                            "not an interface's name",
		`site = [` + strings.Repeat(`"192.0.2.7", `, 257) + `]`: "the limit is 256",
	} {
		if _, err := plugintest.New(t, New()).TryDescribe(table); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", table, err, want)
		}
	}
}

func TestPortsAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"22/TCP": "22/tcp", " 5000 - 5010 / udp ": "5000-5010/udp", "022/tcp": "22/tcp", "7-7/sctp": "7/sctp",
	} {
		var ports portRange
		if err := ports.UnmarshalText([]byte(typed)); err != nil || ports.String() != want {
			t.Errorf("%q: got %s, %v", typed, ports, err)
		}
	}
}
