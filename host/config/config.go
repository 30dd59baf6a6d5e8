// Package config reads a device's layered TOML config.
//
// From lowest to highest the layers are the defaults, the board's config.toml,
// the drop-ins beside it, the device's own drop-ins and KEELSON_* variables.
// Tables merge key by key; any other value, an array too, replaces the one below.
//
// The package checks the shared tables. A plugin checks its own, which it gets
// from [Config.Table], and [Config.Locate] adds the file and line to each mistake that it finds.
package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// Config is a valid config. Its methods change nothing, and may be called concurrently.
type Config struct {
	Board sdk.Board
	// Plugins has an entry for each plugin that has a table, enabled or not.
	Plugins    map[string]Plugin
	Components map[string]Component
	LogLevel   string
	// DropInLabel names the volume to take the device's drop-in from, if any.
	DropInLabel string
	// MetricsListen is HOST:PORT, or empty for no metrics.
	MetricsListen string
	// Build is the [build] table, unchecked: only the image builder reads it.
	Build sdk.Object

	input  input
	layers layers
	// pending contains, by plugin, the variables that only its schema can read.
	pending map[string][]variable
}

// Plugin contains the host's own keys of a [plugins.NAME] table.
type Plugin struct {
	Enabled  bool
	Required bool
	// SHA256 is the executable's digest in lower-case hex, or empty.
	SHA256 string
	// MemoryLimit is in bytes, and zero for none.
	MemoryLimit int64
}

// Component is a [components.NAME] table. Zero keeps the component's own limit.
type Component struct {
	Stall   time.Duration `toml:"stall" doc:"How long the component may make no progress before it is retried. Unset or 0s keeps the component's own limit, which is 6m unless it declares another."`
	Ceiling time.Duration `toml:"ceiling" doc:"How long one attempt may take in all, even with progress, before it is retried. Unset or 0s keeps the component's own limit, which is ten times the stall limit unless it declares another."`
}

// Table returns a plugin's merged table as a JSON object, without the host's
// keys. The plugin's schema, which may be nil, types the values of variables.
func (c *Config) Table(plugin string, schema json.RawMessage) (json.RawMessage, error) {
	described, err := parseSchema(schema)
	if err != nil {
		return nil, fmt.Errorf("read the config schema of plugin %s: %w", plugin, err)
	}
	table := sdk.Object{}
	maps.Copy(table, c.withVariables(c.layers, plugin, described).merged().Object(pluginsTable, plugin))
	maps.DeleteFunc(table, func(key string, _ any) bool { return isHostKey(key) })
	return json.Marshal(table)
}

// withVariables adds a layer for each of a plugin's pending variables.
func (c *Config) withVariables(below layers, plugin string, described schema) layers {
	all := slices.Clone(below)
	for _, v := range c.pending[plugin] {
		all = append(all, v.layer([]string{pluginsTable, plugin}, described))
	}
	return all
}

// With returns the config that there would be if this file, in the last folder
// of drop-ins, had this content.
func (c *Config) With(path string, content []byte) (*Config, error) {
	dropIn := inputFile{path, content}
	if err := dropIn.checkNotEmpty(); err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(slices.Clone(c.input.Files), func(f inputFile) bool { return f.Name == path })
	at := slices.IndexFunc(files, func(f inputFile) bool {
		return filepath.Dir(f.Name) == filepath.Dir(path) && f.Name > path
	})
	if at < 0 {
		at = len(files)
	}
	return build(input{Files: slices.Insert(files, at, dropIn), Environ: c.input.Environ})
}

// UsesFileIn says whether the config was made from a file in this folder that is still as it was.
func (c *Config) UsesFileIn(dir string) bool {
	return slices.ContainsFunc(c.input.Files, func(f inputFile) bool {
		now, err := os.ReadFile(f.Name)
		return strings.HasPrefix(f.Name, dir+"/") && err == nil && bytes.Equal(now, f.Data)
	})
}
