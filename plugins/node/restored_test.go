package node

import (
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestAReplacementTakesTheOldNameEvenIfItHasOne(t *testing.T) {
	device := memhost.New(t.TempDir())
	host, i := device.Host(), identity{template: "gw-{mac}"}
	if err := host.State.Put(t.Context(), nameKey, []byte(`{"name": "gw-new"}`)); err != nil {
		t.Fatal(err)
	}
	device.Facts.SetOutput(recovery.Search, recovery.OutputName, "gw-old")
	if status, err := i.checkRestored(t.Context(), host); !status.Drifted {
		t.Errorf("under its own name: %+v, %v", status, err)
	}
	err := i.takeRestoredName(t.Context(), host)
	if kept, _ := readKeptName(t.Context(), host); kept != (keptName{"gw-old", "gw-{mac}"}) {
		t.Errorf("it keeps %+v: %v", kept, err)
	}
}

func TestTheClockIsNotBeforeTheBackupThatIsRestored(t *testing.T) {
	device := memhost.New(t.TempDir())
	for made, want := range map[string]int{"2031-01-01T00:00:00Z": 2031, "1970-01-01T00:00:00Z": 2025} {
		device.Facts.SetOutput(recovery.Search, recovery.OutputTime, made)
		if got := imageFloor(device.Host()).orRestored(t.Context(), device.Host()); got.time.Year() != want {
			t.Errorf("with a backup of %s, the floor is %s", made, got.time.Format(time.DateOnly))
		}
	}
}
