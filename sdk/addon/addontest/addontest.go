// Package addontest helps to test a plugin against upstream's real manifests, which are not in the repository.
// It finds them through the environment variable [Variable].
package addontest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

// manifestsVariable is the environment variable that names the folder which contains ADDON/VERSION/FILE.
const manifestsVariable = "KEELSON_TEST_MANIFESTS"

// Dir returns the folder of an add-on's versions. Without it the test is
// skipped, or with CI=true fails.
func Dir(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(os.Getenv(manifestsVariable), name)
	if _, err := os.Stat(dir); err == nil && filepath.IsAbs(dir) {
		return dir
	}
	stop := t.Skipf
	if os.Getenv("CI") == "true" {
		stop = t.Fatalf
	}
	stop(`the manifests of %s are absent: run "make test", which downloads them, `+
		"or set %s to the absolute path of a folder that contains %s/VERSION/", name, manifestsVariable, name)
	return ""
}

// Versions lists an add-on's versions, oldest first. There is at least one.
func Versions(t testing.TB, name string) []addon.Version {
	t.Helper()
	entries, err := os.ReadDir(Dir(t, name))
	var versions []addon.Version
	for _, entry := range entries {
		if version, err := addon.ParseVersion(entry.Name()); err == nil {
			versions = append(versions, version)
		}
	}
	if err != nil || len(versions) == 0 {
		t.Fatalf("%s contains no version of %s (%v)", Dir(t, name), name, err)
	}
	slices.SortFunc(versions, addon.Version.Compare)
	return versions
}

// EachVersion runs a subtest for each of an add-on's versions.
func EachVersion(t *testing.T, name string, test func(t *testing.T, version addon.Version)) {
	t.Helper()
	for _, version := range Versions(t, name) {
		t.Run(version.String(), func(t *testing.T) { test(t, version) })
	}
}

// Install copies every version of an add-on to where its plugin looks under root.
func Install(t testing.TB, root, name string) {
	t.Helper()
	if err := os.CopyFS(filepath.Join(root, sdk.ManifestsDir, name), os.DirFS(Dir(t, name))); err != nil {
		t.Fatalf("copy the manifests of %s: %v", name, err)
	}
}

// Start returns a device that carries every version of the plugin's add-on,
// described with this config.
func Start(t *testing.T, plugin sdk.Plugin, config string) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, plugin)
	Install(t, device.Root, device.Info.Name)
	device.Describe(config)
	return device
}

// Put stores objects behind the plugin's back, as an add-on's operator would. They are YAML, formatted by fmt.
func Put(device *plugintest.Device, format string, args ...any) {
	device.Kube.Put(manifest.MustParse("test.yaml", fmt.Appendf(nil, format, args...))...)
}

// Set changes one field of a stored object behind the plugin's back.
func Set(device *plugintest.Device, ref sdk.Ref, value any, path ...string) {
	device.Kube.Edit(ref, func(object sdk.Object) { object.Set(value, path...) })
}
