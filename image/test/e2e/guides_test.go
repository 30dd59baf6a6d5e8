//go:build e2e

package e2e

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/test/guide"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
)

const guidesDir = "../../../docs/guides"

// TestGuides follows each page in docs/guides, in a lab of its own.
func TestGuides(t *testing.T) {
	quick := []string{"ship-an-app"}
	// These take the place of the container images that a page pulls from a registry.
	standIns := map[string]func(*testing.T) []string{
		"run-a-virtual-machine": withKubeVirtStandIn,
		"set-up-a-site":         scenario.WithKubeVIP,
	}
	for _, file := range glob(t, guidesDir+"/*.md") {
		name := strings.TrimSuffix(filepath.Base(file), ".md")
		if name == "README" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(quick, name) {
				scenario.Soak(t)
			}
			var options []string
			if with := standIns[name]; with != nil {
				options = with(t)
			}
			followGuide(t, file, options)
		})
	}
}

// followGuide adds the options to each `lab up` that names a config. Any other remembers them.
func followGuide(t *testing.T, file string, options []string) {
	page, err := guide.Read(file)
	scenario.Must(t, err)
	tool, err := rig.FindTool()
	scenario.Must(t, err)
	var words string
	for _, option := range options {
		words += " " + guide.Quote(option)
	}
	// The test is root already, and the real sudo would drop KEELSON_LAB.
	functions := `sudo() { "$@"; }
keelson-image() {
	case "$*" in "lab up "*--config*) set -- "$@"` + words + `;; esac
	` + guide.Quote(tool) + ` "$@"
}`
	dir := t.TempDir() // before the lab, so that it outlasts the nodes
	env := append(os.Environ(), "KEELSON_LAB="+scenario.NewLab(t).Dir)
	shell := guide.Shell{Dir: dir, Env: env, Functions: functions, Limit: scenario.Limit, Logf: t.Logf}
	scenario.Must(t, shell.Follow(t.Context(), page))
}

// withKubeVirtStandIn leaves out the other add-ons' manifests. Without their plugins, the node would apply them as
// folders of the board's own.
func withKubeVirtStandIn(t *testing.T) (options []string) {
	for add := range slices.Chunk(scenario.WithStandIns(t, addOnBoard(t, 0)), 2) {
		_, dest, _ := strings.Cut(add[1], ":")
		if path.Dir(dest) != sdk.ManifestsDir || path.Base(dest) == "kubevirt" {
			options = append(options, add...)
		}
	}
	return options
}
