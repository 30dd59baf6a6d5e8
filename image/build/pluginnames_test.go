package build

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
)

// namesBuilder has read a board for a whole root, which has the folder "app" and the program "program".
func namesBuilder(t *testing.T, text string) *Builder {
	c, err := cache.New(t.TempDir(), io.Discard)
	must(t, err)
	file := rig{}.newSite(t, "", map[string]string{
		"board.toml": text, "program": "#!/bin/sh\n",
		"app/a.yaml":             "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
		"app/kustomization.yaml": "resources: [a.yaml]",
	}).options().Config
	settings, err := board.Load(file, board.Overrides{})
	must(t, err)
	b, err := New(c, settings)
	must(t, err)
	t.Cleanup(b.Close)
	must(t, b.AddBoard(file))
	b.TurnOnFirewall()
	must(t, b.LoadConfig())
	b.firstParty = []string{"backup", "firewall", "local-storage", "login", "longhorn"}
	return b
}

func TestAnAddonWithAPluginsNameIsKeptOrRefused(t *testing.T) {
	const kept, leftOut = "kept", "left out"
	for _, c := range []struct{ name, board, want string }{
		{"backup", "build.addons.backup = 'app'", kept},
		{"firewall", "build.addons.firewall = 'app'\nplugins.firewall.enabled = false", kept},
		{"backup", "build.addons.backup = 'app'\nbuild.plugins.backup = 'program'\n[plugins.backup]", kept},
		{"longhorn", "build.addons.longhorn = 'app'\n[plugins.longhorn]", kept},
		{"longhorn", "build.addons.longhorn = 'app'", leftOut},
		{"backup", "build.addons.backup = 'app'\nbuild.plugins.backup = 'program'", leftOut},
		{"other", "build.addons.other = 'app'\nplugins.other.enabled = false", leftOut},
		{"backup", "build.addons.backup = 'app'\n[plugins.backup]", "build.addons.backup has the name"},
		{"backup", "build.addons.backup = 'app'\nbuild.spare_plugins = ['backup']", "rename the add-on"},
		{"firewall", "build.addons.firewall = 'app'", "plugins.firewall.enabled = false"},
		{"local-storage", "build.kustomizations.local-storage.path = 'app'", "build.kustomizations.local-storage has"},
		{"local-storage", "build.plugins.local-storage = 'program'", "rename it, in build.plugins"},
	} {
		b, got := namesBuilder(t, c.board), leftOut
		must(t, errors.Join(b.addAddons(t.Context()), b.addKustomizations(t.Context())))
		if err := b.checkPluginNames(); err != nil {
			got = fmt.Sprint(err)
		} else if len(b.Parts.Board.Below(sdk.ManifestsDir+"/"+c.name)) > 0 {
			got = kept
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s\ngot %q, want %q", c.board, got, c.want)
		}
	}
}

func TestAVendorsPluginGetsNothingThatIsMeantForKeelsons(t *testing.T) {
	b := namesBuilder(t, "build.plugins = {login = 'program', firewall = 'program'}\n[plugins.login]")
	if b.wants("firewall") {
		t.Error("the vendor's firewall is on, although no table enables it")
	}
	if request := withPluginPackages(debian.Request{}, b.Settings); slices.Contains(request.Disabled, "ssh") {
		t.Errorf("the root gets %+v", request)
	}
}
