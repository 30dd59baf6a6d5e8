package main

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func withCard(t *testing.T, vendor string) *plugintest.Device {
	device := plugintest.New(t, plugin())
	device.WriteFile("/sys/bus/pci/devices/0000:03:00.0/vendor", vendor+"\n")
	device.WriteFile("/sys/bus/pci/devices/0000:03:00.0/device", "0x00ac\n")
	device.Describe("")
	return device
}

func handlers(t *testing.T, device *plugintest.Device) map[string]sdk.RuntimeHandler {
	settings, err := sdk.Contributed[sdk.RuntimeSettings](t.Context(), device.Host(), sdk.Runtime)
	if err != nil {
		t.Fatal(err)
	}
	return settings.Handlers
}

func TestPreparesItsCard(t *testing.T) {
	device := withCard(t, "0x1234")
	device.Converge("accelerator")
	device.Converge("accelerator-class")
	if got := device.ReadFile(cardsFile); got != `["0000:03:00.0"]` {
		t.Errorf("the cards are %s", got)
	}
	if got := handlers(t, device); got["accelerator"].Binary != "/usr/bin/accelerator-runtime" {
		t.Errorf("the handlers are %v", got)
	}
	device.WriteFile(cardsFile, "[]")
	if !device.Check("accelerator").Drifted {
		t.Error("a changed file went unnoticed")
	}
}

func TestStaysOutOfOtherDevices(t *testing.T) {
	for _, device := range []*plugintest.Device{withCard(t, "0x8086"), plugintest.Start(t, plugin(), "")} {
		if device.Component("accelerator").NotApplicable == "" || len(handlers(t, device)) > 0 {
			t.Error("it applies without its card")
		}
	}
}

func TestNamesEveryBadKey(t *testing.T) {
	_, err := plugintest.New(t, plugin()).TryDescribe("id = '1234'\nruntime = 'runc'")
	if err == nil || !strings.Contains(err.Error(), "id: ") || !strings.Contains(err.Error(), "runtime: ") {
		t.Errorf("got %v", err)
	}
}
