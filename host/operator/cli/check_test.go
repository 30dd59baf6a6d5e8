package cli

import (
	"os"
	"strings"
	"testing"
)

func TestPluginCheckRunsKeelsonImage(t *testing.T) {
	folderWith := func(script string) string {
		dir := t.TempDir()
		if err := os.WriteFile(dir+"/keelson-image", []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	beside, onPath, empty := folderWith(`echo "beside: $*"`), folderWith("echo on PATH; exit 1"), t.TempDir()
	for _, c := range []struct {
		dir, path, want string
		code            int
	}{
		{beside, onPath, "beside: plugin check --root=a b --strict=true -- acme\n", 0},
		{empty, onPath, "on PATH\n", ExitFailure},
		{empty, empty, "neither beside keelson nor on PATH", ExitFailure},
	} {
		t.Setenv("PATH", c.path)
		var output strings.Builder
		app := App{Root: empty, Dir: c.dir, Stdout: &output, Stderr: &output}
		code := app.Run(t.Context(), []string{"plugin", "check", "--strict", "--root", "a b", "acme"})
		if code != c.code || !strings.Contains(output.String(), c.want) {
			t.Errorf("got %d and %q, want %d and %q", code, &output, c.code, c.want)
		}
	}
}
