package addontest

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

// Start returns a device that carries every version of the plugin's add-on,
// described with this config.
func Start(t *testing.T, plugin sdk.Plugin, config string) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, plugin)
	Install(t, device.Root, device.Info.Name)
	device.Describe(config)
	return device
}

// Put stores objects, written as YAML with fmt's verbs, as an operator's doing.
func Put(device *plugintest.Device, format string, args ...any) {
	device.Kube.Put(manifest.MustParse("test.yaml", fmt.Appendf(nil, format, args...))...)
}

// Set changes one field of a stored object, as an operator's doing.
func Set(device *plugintest.Device, ref sdk.Ref, value any, path ...string) {
	device.Kube.Edit(ref, func(object sdk.Object) { object.Set(value, path...) })
}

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
