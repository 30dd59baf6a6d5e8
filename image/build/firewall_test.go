package build

import (
	"io"
	"testing"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/internal/cache"
)

func TestTheBoardCanTurnTheFirewallOff(t *testing.T) {
	c, err := cache.New(t.TempDir(), io.Discard)
	must(t, err)
	const off = "plugins.firewall.enabled = false"
	for name, test := range map[string]struct {
		files map[string]string
		on    bool
	}{
		"by default":               {nil, true},
		"with ports":               {map[string]string{"board.toml": "plugins.firewall.ports.a.port = '22/tcp'"}, true},
		"in the board":             {map[string]string{"board.toml": off}, false},
		"in a drop-in":             {map[string]string{"config.d/0.toml": off}, false},
		"in one of Keelson's name": {map[string]string{"config.d/00-firewall.toml": off}, false},
	} {
		s := rig{}.newSite(t, "", test.files)
		b, err := New(c, board.Defaults(board.Overrides{}))
		must(t, err)
		must(t, b.AddBoard(s.options().Config))
		b.TurnOnFirewall()
		must(t, b.LoadConfig())
		if b.wants("firewall") != test.on {
			t.Errorf("%s: want it on: %t", name, test.on)
		}
		b.Close()
	}
}
