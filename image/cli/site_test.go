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
	file := filepath.Join(t.TempDir(), "board.toml")
	const text = "cluster = { engine = 'k3s', service_subnet = '10.43.0.0/16' }\n[plugins.kube-vip]\n"
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	board := "--config " + file + " "
	for args, want := range map[string]string{
		endpoint + "a=control-plane b=control-plane x=worker":            "with two members",
		endpoint + "a=control-plane w=witness":                           "with two members",
		endpoint + "a=control-plane@192.0.2.5 b=control-plane w=witness": "the endpoint is the address of a",
		endpoint + "a=control-plane x=worker@192.0.2.5":                  "the endpoint is the address of x",
		board + endpoint + "a=control-plane@192.0.2.5":                   "the endpoint is the address of a",
		board + endpoint + "a=control-plane@10.43.0.9":                   "inside the cluster's own subnet",
		board + endpoint + "--engine kubeadm a=control-plane":            "leave out --engine",
		board + "--endpoint 10.43.7.5:6443 a=control-plane":              "inside the cluster's own subnet 10.43.0.0/16",
		"--endpoint 10.100.7.5:6443 a=control-plane":                     "name the board's with --config",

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
	if err := run(board + "--endpoint 10.100.7.5:6443 a=control-plane"); err != nil {
		t.Fatal(err)
	}
	if dropIn, err := os.ReadFile(parent + "/site/a.toml"); !strings.Contains(string(dropIn), "[plugins.k3s.site]") {
		t.Errorf("the drop-in is not for the board's engine (%v)", err)
	}
	parent = t.TempDir()
	const good = endpoint + "a=control-plane@192.0.2.5 x=worker"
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
