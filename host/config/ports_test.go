package config_test

import (
	"testing"

	"keelson.dev/keelson/host/config"
)

func TestMetricsNeedAPortUnlessOnLoopback(t *testing.T) {
	for listen, want := range map[string]uint16{
		"": 0, "127.0.0.1:9100": 0, "[::1]:9100": 0, "localhost:9100": 0,
		":9100": 9100, "192.0.2.10:9101": 9101, "[::]:9102": 9102,
	} {
		ports := (&config.Config{MetricsListen: listen}).Ports()
		if got := ports["keelson-metrics"].Number; got != want || ports.Validate() != nil {
			t.Errorf("%q: got %v, want port %d", listen, ports, want)
		}
	}
}
