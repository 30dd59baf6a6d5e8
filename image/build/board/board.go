// Package board reads a board's config as the image builder does: all that the
// device reads, and the [build] table, which the device ignores.
package board

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// archPlaceholder in a path stands for the architecture.
const archPlaceholder = "{arch}"

// AssetsDir is the folder beside a config that contains what the assets engine starts from.
const AssetsDir = "assets"

// Overrides come from the command line. Each that is set replaces the config's value.
type Overrides struct{ Arch, Init, Version, Kubernetes, ProgramsDir string }

// Defaults returns the settings of a board that has no config.
func Defaults(o Overrides) Settings {
	s := defaults()
	s.Name = "keelson"
	s.override(o)
	return s
}

// Load reads the [build] table of a config file and of config.d beside it.
// Its error has a line for each mistake.
func Load(file string, o Overrides) (Settings, error) {
	cfg, err := config.Load(config.Sources{File: file})
	if err != nil {
		return Settings{}, err
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return Settings{}, err
	}
	var table []byte
	if cfg.Build != nil {
		if table, err = json.Marshal(cfg.Build); err != nil {
			return Settings{}, err
		}
	}
	s, mistakes := settings.Decode(table, defaults())
	c := checker{dir: dir}
	for _, mistake := range mistakes {
		c.problems = append(c.problems, sdk.Problem(mistake))
	}
	s.Name = cmp.Or(s.Name, nameOf(dir, file))
	for _, name := range slices.Sorted(maps.Keys(cfg.Plugins)) {
		if cfg.Plugins[name].Enabled {
			s.enabledPlugins = append(s.enabledPlugins, name)
		}
	}
	c.arch = cmp.Or(o.Arch, s.Arch, runtime.GOARCH)
	c.settings(&s)
	s.override(o)
	return s, cfg.Locate([]string{"build"}, c.problems)
}

// nameOf calls gateway.toml, and gateway/config.toml, "gateway".
func nameOf(dir, file string) string {
	if name := strings.TrimSuffix(filepath.Base(file), ".toml"); name != "config" {
		return name
	}
	return filepath.Base(dir)
}

func (s *Settings) override(o Overrides) {
	s.Arch = cmp.Or(o.Arch, s.Arch, runtime.GOARCH)
	s.Init = cmp.Or(o.Init, s.Init, "systemd")
	s.Version = cmp.Or(o.Version, s.Version)
	s.Kubernetes = cmp.Or(o.Kubernetes, s.Kubernetes)
	s.Programs.Dir = cmp.Or(o.ProgramsDir, s.Programs.Dir)
	s.OS.Kernel = strings.ReplaceAll(s.OS.Kernel, archPlaceholder, s.Arch)
	s.OS.Mirror = cmp.Or(os.Getenv("KEELSON_DEBIAN_MIRROR"), s.OS.Mirror)
}
