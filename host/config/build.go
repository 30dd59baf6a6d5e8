package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

func build(in input) (*Config, error) {
	c := &Config{input: in, pending: map[string][]variable{}}
	var syntax []error
	for _, raw := range in.Files {
		file, err := tomlfile.Parse(raw.Name, raw.Data)
		c.layers, syntax = append(c.layers, file), append(syntax, err)
	}
	if err := errors.Join(syntax...); err != nil {
		return nil, err
	}
	shared, ofPlugins := splitVariables(in.Environ)
	for _, v := range shared {
		c.layers = append(c.layers, v.sharedLayer())
	}
	c.layers = append(layers{lowestLayer(c.layers.merged())}, c.layers...)
	unclaimed := c.claimVariables(ofPlugins)

	decoded, problems := decodeTables(c.layers.merged())
	if err := errors.Join(c.Locate(nil, problems), unclaimed); err != nil {
		return nil, err
	}
	decoded.publish(c)
	return c, nil
}

// pluginsWithEngine run without a table wherever Kubernetes does. A root that lacks one still gets ready.
func pluginsWithEngine() []string { return []string{"failover", "local-storage"} }

// lowestLayer gives a table to the plugins that run without one of the board's.
func lowestLayer(above sdk.Object) *tomlfile.File {
	engine, set := above.Get("cluster", "engine").(string)
	if !set {
		engine = defaultTables().Cluster.Engine
	}
	table := sdk.Object{}
	for _, plugin := range append(defaultPlugins(), engine) {
		if dnsLabel.MatchString(plugin) {
			table.Set(map[string]any{}, pluginsTable, plugin)
		}
	}
	if engine != "" {
		for _, plugin := range pluginsWithEngine() {
			table.Set(map[string]any{"required": false}, pluginsTable, plugin)
		}
	}
	return &tomlfile.File{Name: DefaultSource, Table: table}
}

// decodeTables strips the plugins' own keys from merged, and checks the rest.
func decodeTables(merged sdk.Object) (tables, sdk.Problems) {
	defaults := defaultTables()
	defaults.Plugins = map[string]hostKeys{}
	for name := range merged.Object(pluginsTable) {
		defaults.Plugins[name] = defaultHostKeys()
		maps.DeleteFunc(merged.Object(pluginsTable, name), func(key string, _ any) bool { return !isHostKey(key) })
	}
	data, err := json.Marshal(merged)
	if err != nil {
		return defaults, sdk.Problems{{Message: fmt.Sprintf("cannot be written as JSON: %v", err)}}
	}
	decoded, mistakes := settings.Decode(data, defaults)
	var c checker
	for _, mistake := range mistakes {
		c.problems = append(c.problems, sdk.Problem(mistake))
	}
	c.tables(decoded)
	return decoded, c.problems
}
