package sdk_test

import (
	"encoding/json"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
)

// Plugins in other languages write this by hand.
func TestPortsOnTheWire(t *testing.T) {
	contribution := sdk.Ports{
		"acme-modbus": {Protocol: sdk.TCP, Number: 502, From: sdk.FromAnywhere},
		"acme-sync":   {Protocol: sdk.UDP, Number: 7000, Last: 7003, From: sdk.FromSite},
	}.Contribution()
	const want = `{"acme-modbus":{"protocol":"tcp","number":502,"from":"anywhere"},` +
		`"acme-sync":{"protocol":"udp","number":7000,"last":7003,"from":"site"}}`
	if err := contribution.Validate(); err != nil || contribution.To != "firewall" || string(contribution.Settings) != want {
		t.Fatalf("got %s to %s: %v", contribution.Settings, contribution.To, err)
	}
}

func TestPortsThatLeaveADoubtAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		`{"Acme port": {"protocol": "tcp", "number": 1, "from": "site"}}`:    "cannot name a port",
		`{"a": {"protocol": "icmp", "number": 1, "from": "site"}}`:           `the protocol "icmp"`,
		`{"a": {"protocol": "tcp", "from": "site"}}`:                         "has no number",
		`{"a": {"protocol": "tcp", "number": 65536, "from": "site"}}`:        "65536",
		`{"a": {"protocol": "tcp", "number": 9, "last": 8, "from": "site"}}`: "swap them",
		`{"a": {"protocol": "tcp", "number": 1}}`:                            `is open to ""`,
	} {
		err := sdk.Contribution{To: sdk.Firewall, Settings: json.RawMessage(settings)}.Validate()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
