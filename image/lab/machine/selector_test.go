package machine

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

func TestSelectorFollowsWhatGrubEditenvWrites(t *testing.T) {
	if _, err := exec.LookPath("grub-editenv"); err != nil {
		testenv.Skip(t, "this test needs grub-editenv: run `sudo make deps`")
	}
	n := Node{Dir: t.TempDir(), Cache: t.TempDir(), Layers: []string{"flashed"}}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(n.flashSlots())
	environment := filepath.Join(n.path(bootDir), environmentFile)
	set := func(variables ...string) {
		must(exec.CommandContext(t.Context(), "grub-editenv", append([]string{environment, "set"}, variables...)...).Run())
	}
	boots := func(wantCommandLine, wantLayer string) {
		t.Helper()
		root, commandLine, err := n.selectSlot(io.Discard)
		if must(err); commandLine != wantCommandLine+"\n" || !slices.Equal(root.Layers, []string{wantLayer}) {
			t.Fatalf("booted %v with %q, want %s with %q", root.Layers, commandLine, wantLayer, wantCommandLine)
		}
	}
	boots("keelson.slot=a", "flashed")
	set("keelson_trial=b", "keelson_tries=1")
	boots("keelson.slot=a", "flashed") // b is empty

	layer := filepath.Join(n.Cache, "layer")
	must(os.Mkdir(layer, 0o700))
	must(writeJSON(n.path(slotsDir+"/b"), Root{Layers: []string{layer}}))
	set("keelson_tries=2", "keelson_limit=90")
	boots("keelson.slot=b keelson.trial=90", layer)
	boots("keelson.slot=b keelson.trial=90", layer)
	boots("keelson.slot=a", "flashed")
	set("keelson_slot=b")
	boots("keelson.slot=b", layer)

	for _, foreign := range []Root{{Layers: []string{t.TempDir()}},
		{Layers: []string{layer}, Persistent: []string{"/../x"}}} {
		must(writeJSON(n.path(slotsDir+"/b"), foreign))
		boots("keelson.slot=a", "flashed")
	}
}
