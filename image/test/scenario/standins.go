//go:build e2e

package scenario

import (
	"path/filepath"
	"testing"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/sdk/addon/addontest"
)

// WithKubeVIP returns the options of `lab up` that add kube-vip's stand-in.
// They are good until the test ends, for any number of nodes.
func WithKubeVIP(t *testing.T) []string {
	t.Helper()
	options, err := fixture.Folder(t.TempDir()).KubeVIP(t.Context(), manifests(t, "kube-vip"))
	Must(t, err)
	return options
}

// WithStandIns is like [WithKubeVIP], for the add-ons of the boards.
func WithStandIns(t *testing.T, boards ...string) []string {
	t.Helper()
	options, err := fixture.Folder(t.TempDir()).StandIns(t.Context(), manifests(t, fixture.AddOns()...), boards...)
	Must(t, err)
	return options
}

// manifests returns the folder of the upstream manifests, which must have these.
func manifests(t *testing.T, names ...string) (dir string) {
	t.Helper()
	for _, name := range names {
		dir = filepath.Dir(addontest.Dir(t, name))
	}
	return dir
}
