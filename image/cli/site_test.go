package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSiteNewWritesAllOrNothing(t *testing.T) {
	parent := t.TempDir()
	run := func(args string) error {
		root := rootCommand()
		root.SetOut(io.Discard)
		root.SetArgs(append([]string{"site", "new", filepath.Join(parent, "site")}, strings.Fields(args)...))
		return root.Execute()
	}
	const endpoint = "--endpoint 192.0.2.5:6443 "
	for args, want := range map[string]string{
		"a=control-plane":                      "--endpoint",
		"--endpoint 192.0.2.5 a=control-plane": "HOST:PORT",
		endpoint + "a=worker":                  "control-plane",
		endpoint + "../a=control-plane":        "NAME=ROLE",
		endpoint + "a=boss":                    "the role must be",
		endpoint + "a=control-plane a=witness": "two nodes are named a",
	} {
		err := run(args)
		if left, _ := os.ReadDir(parent); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
			t.Errorf("%s: got %v and %v, want %q and no file", args, err, left, want)
		}
	}
	const good = endpoint + "a=control-plane@192.0.2.1 x=worker"
	if err := run(good); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(parent, "site", "x.toml")); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v and %v", info, err)
	}
	if run(good) == nil {
		t.Error("a site's keys were replaced")
	}
}
