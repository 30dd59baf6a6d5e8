// Package plantest is for tests that call a Check which did not come from plugintest.
package plantest

import (
	"context"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// Check calls a Check, and fails the test if that changes any of the device's files.
func Check(
	t testing.TB, device *memhost.Device, check func(context.Context, *sdk.Host) (sdk.Status, error),
) (status sdk.Status, err error) {
	t.Helper()
	if touched := device.TouchedFiles(func() { status, err = check(t.Context(), device.Host()) }); len(touched) > 0 {
		t.Fatalf("Check must change nothing, but did: %s", strings.Join(touched, ", "))
	}
	return status, err
}
