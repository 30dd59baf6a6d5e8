package build

import (
	"bytes"
	"io"
	"strings"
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

func TestAnSSHServerBehindTheFirewallIsNamed(t *testing.T) {
	const sshd, ports = "build.os.packages = ['openssh-server']\n", "[plugins.firewall.ports]\n"
	for name, test := range map[string]struct {
		board, contributed string
		warned             bool
	}{
		"undeclared":         {sshd, "{}", true},
		"dropbear":           {"build.os.packages = ['less', 'dropbear']", "{}", true},
		"only other ports":   {sshd + ports + "a.port = '22/udp'\nb.port = '23-30/tcp'\nc.port = '21/tcp'", "{}", true},
		"declared":           {sshd + ports + "admin.port = '22/tcp'", "{}", false},
		"in a range":         {sshd + ports + "admin.port = ' 20 - 23/TCP'", "{}", false},
		"moved":              {sshd + ports + "ssh.port = '2222/tcp'", "{}", false},
		"by a component":     {sshd, `{"acme": {"protocol": "tcp", "number": 22}}`, false},
		"without a firewall": {sshd + "plugins.firewall.enabled = false", "{}", false},
		"only a client":      {"build.os.packages = ['openssh-client']", "{}", false},
	} {
		var said bytes.Buffer
		c, err := cache.New(t.TempDir(), &said)
		must(t, err)
		s := site{dir: t.TempDir()}
		s.write(t, "board.toml", test.board)
		settings, err := board.Load(s.options().Config, board.Overrides{})
		must(t, err)
		b, err := New(c, settings)
		must(t, err)
		must(t, b.AddBoard(s.options().Config))
		b.TurnOnFirewall()
		must(t, b.LoadConfig())
		b.warnOfClosedSSH([]byte(test.contributed))
		if strings.Contains(said.String(), "[plugins.firewall.ports]") != test.warned {
			t.Errorf("%s: got %q, and want a warning: %t", name, &said, test.warned)
		}
		b.Close()
	}
}

func TestChecksTakeABoardForAWholeRoot(t *testing.T) {
	s := newRig(t).newSite(t, `cluster.engine = ""
		plugins.manifests.enabled = false
		build.os.packages = ["openssh-server"]`, nil)
	var said bytes.Buffer
	c, err := cache.New(t.TempDir(), &said)
	must(t, err)
	must(t, Validate(t.Context(), c, s.options()))
	if !strings.Contains(said.String(), "openssh-server, but the firewall closes its port") {
		t.Errorf("validate said only: %s", &said)
	}

	checker, err := NewDropInChecker(t.Context(), c, s.options())
	must(t, err)
	defer checker.Close()
	if !checker.board.Plugins["firewall"].Enabled {
		t.Error("a device's drop-in could not configure the firewall")
	}
}
