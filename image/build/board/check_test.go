package board

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/plugins/catalog"
)

func TestAPluginIsNamedByItsProgramOrItsDist(t *testing.T) {
	const program = "dist" + catalog.PluginDir + "/acme"
	dir := t.TempDir()
	write := func(name, text string) {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write(program, "")
	for given, refusal := range map[string]string{
		program: "", "dist": "", "dist/": "", "dist/usr": "the folder has no program", "gone": "there is no",
	} {
		write("board.toml", "[build]\nplugins.acme = '"+given+"'\n")
		switch s, err := Load(filepath.Join(dir, "board.toml"), Overrides{}); {
		case refusal == "" && (err != nil || s.Plugins["acme"] != filepath.Join(dir, program)):
			t.Errorf("%s: got %v, %v", given, s.Plugins, err)
		case refusal != "" && (err == nil || !strings.Contains(err.Error(), "board.toml:2: build.plugins.acme: "+refusal)):
			t.Errorf("%s: got %v, want %s", given, err, refusal)
		}
	}
}
