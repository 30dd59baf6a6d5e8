package addontest

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

// WantWait fails the test unless the status waits, with these words in its message.
func WantWait(t testing.TB, status sdk.Status, words string) {
	t.Helper()
	if status.Ready || status.Drifted || !strings.Contains(status.Message, words) {
		t.Errorf("the status is %+v, want a wait for %q", status, words)
	}
}

// WantReady fails the test unless the status is ready, with these words among its warnings.
func WantReady(t testing.TB, status sdk.Status, warning string) {
	t.Helper()
	if !status.Ready || !strings.Contains(strings.Join(status.Warnings, "\n"), warning) {
		t.Errorf("the status is %+v, want ready with the warning %q", status, warning)
	}
}

// WantError fails the test unless the error has these words, or for no words is nil.
func WantError(t testing.TB, err error, words string) {
	t.Helper()
	if (err == nil) != (words == "") || (err != nil && !strings.Contains(err.Error(), words)) {
		t.Errorf("the error is %v, want %q", err, words)
	}
}

// WantText fails the test unless text contains every part.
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
