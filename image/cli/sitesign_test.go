package cli

import (
	"io"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/image/internal/tree"
)

// wantFrom runs a command line, which is to fail with a text or, if that is empty, to succeed.
func wantFrom(t *testing.T, line, want string) {
	t.Helper()
	root := rootCommand()
	root.SetOut(io.Discard)
	root.SetArgs(strings.Fields(line))
	if err := root.Execute(); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
		t.Fatalf("%s: got %v, want %q", line, err, want)
	}
}

func writeFiles(t *testing.T, dir string, texts map[string]string) {
	t.Helper()
	files := tree.Tree{}
	for name, text := range texts {
		files.Text(name, text)
	}
	if err := files.WriteDir(dir); err != nil {
		t.Fatal(err)
	}
}

func TestDropInsAreSignedForAStick(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, "b", map[string]string{
		"/board.toml": "node.drop_in_label = 'KEELSON'\nbuild.keys = ['release.pub']\n", "/empty.toml": "\n",
	})
	wantFrom(t, "key b/release", "")
	wantFrom(t, "key other", "")
	const create = "site new plant a=control-plane --endpoint 192.0.2.5:6443 --config b/board.toml"
	wantFrom(t, create, "give --key")
	wantFrom(t, create+" --key other.key", "would refuse the drop-ins")
	wantFrom(t, create+" --key b/release.key", "")
	read := func() media.File {
		content, _ := os.ReadFile("plant/a.toml")
		return media.File{Content: content}
	}
	if _, err := read().VerifyIn("b"); err != nil {
		t.Fatal(err)
	}

	edited := string(read().Content) + "[log]\r\nlevel = 'debug'\r\n"
	if err := os.WriteFile("plant/a.toml", []byte(edited), 0o600); err != nil {
		t.Fatal(err)
	}
	wantFrom(t, "site sign plant/a.toml b/empty.toml --key b/release.key", "sets nothing")
	if string(read().Content) != edited {
		t.Fatal("a refused command changed a file")
	}
	wantFrom(t, "site sign plant/a.toml --key b/release.key", "")
	if text, err := read().VerifyIn("b"); err != nil || !strings.Contains(string(text), "debug") {
		t.Fatalf("the edited drop-in is not signed (%v)", err)
	}
}
