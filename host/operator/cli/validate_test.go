package cli

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestValidateLeavesABuildTableToTheBuilder(t *testing.T) {
	dir := t.TempDir()
	const builder = "#!/bin/sh\necho \"keelson-image: asked to $*\" >&2\nexit 1\n"
	if err := errors.Join(
		os.WriteFile(dir+"/keelson-image", []byte(builder), 0o755),
		os.WriteFile(dir+"/built.toml", []byte("build.plugins.acme = 'acme'\n[plugins.acme]\n"), 0o644),
		os.WriteFile(dir+"/plain.toml", []byte("[plugins.acme]\n"), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"/built.toml": "asked to validate --config " + dir + "/built.toml",
		"/plain.toml": "there is no plugin acme",
	} {
		var said strings.Builder
		app := App{Root: "/", Dir: dir, Stdout: &said, Stderr: &said}
		code := app.Run(t.Context(), []string{"validate", "--config", dir + file, "--plugin-dir", t.TempDir()})
		if code != ExitFailure || !strings.Contains(said.String(), want) {
			t.Errorf("%s: got %d and %q, want %q", file, code, &said, want)
		}
	}
}
