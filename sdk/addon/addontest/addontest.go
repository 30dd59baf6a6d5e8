// Package addontest gives tests the real upstream manifests, of which the
// project holds no copy.
package addontest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// Variable names the folder that holds ADDON/VERSION/FILE.
const Variable = "KEELSON_TEST_MANIFESTS"

// Dir returns the folder of an add-on's versions. Without it the test is
// skipped, or with CI=true fails.
func Dir(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(os.Getenv(Variable), name)
	if _, err := os.Stat(dir); err == nil && filepath.IsAbs(dir) {
		return dir
	}
	stop := t.Skipf
	if os.Getenv("CI") == "true" {
		stop = t.Fatalf
	}
	stop(`the manifests of %s are absent: run "make test", which downloads them, or set %s to the absolute path of a folder that holds %s/VERSION/`,
		name, Variable, name)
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
		t.Fatalf("%s holds no version of %s (%v)", Dir(t, name), name, err)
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
func Install(t testing.TB, root, name string) { t.Helper(); InstallAs(t, root, name, name) }

// InstallAs is Install for a plugin that has another name than its add-on's folder.
func InstallAs(t testing.TB, root, name, plugin string) {
	t.Helper()
	if err := os.CopyFS(filepath.Join(root, sdk.ManifestsDir, plugin), os.DirFS(Dir(t, name))); err != nil {
		t.Fatalf("copy the manifests of %s: %v", name, err)
	}
}
