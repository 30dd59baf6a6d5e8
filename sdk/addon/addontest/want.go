package addontest

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

// WantText fails the test unless text holds every part.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// WantUnready fails the test unless the status is not ready, for this reason.
func WantUnready(t testing.TB, status sdk.Status, reason string) {
	t.Helper()
	if status.Ready || !strings.Contains(status.Message, reason) {
		t.Errorf("got %+v, want it unready for %q", status, reason)
	}
}

// WantRefusal fails the test unless the plugin refuses a table, for this reason.
func WantRefusal(t testing.TB, device *plugintest.Device, table, reason string) {
	t.Helper()
	if _, err := device.TryDescribe(table); !strings.Contains(fmt.Sprint(err), reason) {
		t.Errorf("got %v, want %q for:\n%s", err, reason, table)
	}
}
