package build

import (
	"os"
	"strings"
	"testing"
)

func TestTheSitesOnAStick(t *testing.T) {
	s := newRig(t).newSite(t, "", map[string]string{
		"sites/a/a.toml": "node.name = 'a'\n", "sites/b/b.toml": "node.name = 'b'\n", "sites/c/c.toml": "node.name = 'c'\n",
		"sites/unlisted.toml": "node.name = 'd'\n", "sites/other/board.toml": "[plugins.kube-vip]\n",
	})
	options := s.options()
	options.Format, options.Sites = Installer, s.dir+"/sites"
	b, _, err := start(s.cache, options)
	must(t, err)
	defer b.Close()
	add := func(devices string) error {
		s.write(t, "sites/index.json", `{"devices": [`+devices+`]}`)
		return b.addSites(t.Context(), options)
	}

	for devices, want := range map[string]string{
		`{`:                      "index.json is damaged",
		`{"dropIn": "a/a.toml"}`: "has a serial number or a MAC address",
		`{"dropIn": "a/a.toml", "serial": "Default string"}`: "has a serial number or a MAC address",
		`{"dropIn": "a/gone.toml", "serial": "S1"}`:          "a/gone.toml",
		`{"dropIn": "../board.toml", "serial": "S1"}`:        "board.toml",
		`{"dropIn": "other/board.toml", "serial": "S1"}`:     "other/board.toml does not suit this board",
	} {
		if err := add(devices); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the index %s gave the error %v, want %q", devices, err, want)
		}
	}
	wantSame(t, b.outputMode(), os.FileMode(0o644))

	must(t, add(`{"dropIn": "a/a.toml", "serial": "S1"}, {"dropIn": "b/b.toml", "macs": ["02:00:00:00:00:02"]},
		{"dropIn": "c/c.toml"}`))
	wantSame(t, b.sites.files.Paths(), []string{"/sites/a/a.toml", "/sites/b/b.toml"})
	wantSame(t, b.sites.unknown, []string{"c/c"})
	wantSame(t, b.outputMode(), os.FileMode(0o600))

	must(t, os.Remove(s.dir+"/sites/index.json"))
	if err := b.addSites(t.Context(), options); err == nil || !strings.Contains(err.Error(), `or "none"`) {
		t.Errorf("a folder with no index gave the error %v", err)
	}
	options.Sites = NoSites
	must(t, b.addSites(t.Context(), options))
}
