package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// Value is one effective setting.
type Value struct {
	// Key is a dotted key, and Value its value in TOML's syntax.
	Key   string `json:"key"`
	Value string `json:"value"`
	// Source is "file:line", a variable's name or [DefaultSource].
	Source string `json:"source"`
}

// Values lists every effective value, in the order of the keys, given the
// plugins' schemas by name. It hides secrets, and also what may be one: text in
// a free-form table, a misspelt key, or the table of a plugin that is not running.
func (c *Config) Values(schemas map[string]json.RawMessage) []Value { return c.listed(schemas).values }

// Secrets returns those of the texts that [Config.Values] hides which are worth
// looking for elsewhere, as in a log.
func (c *Config) Secrets(schemas map[string]json.RawMessage) []string {
	return c.listed(schemas).secrets
}

func (c *Config) listed(schemas map[string]json.RawMessage) lister {
	whole, all := wholeSchema(schemas), c.layers
	for _, plugin := range slices.Sorted(maps.Keys(c.pending)) {
		all = c.withVariables(all, plugin, whole.member(pluginsTable).member(plugin))
	}
	l := lister{layers: all, merged: all.merged()}
	l.list(nil, map[string]any(l.merged), whole)
	return l
}

type lister struct {
	layers  layers
	merged  sdk.Object
	values  []Value
	secrets []string
}

func (l *lister) list(path []string, given any, described schema) {
	value, source := given, DefaultSource
	if given == nil {
		value = described["default"]
	} else if _, isTable := given.(map[string]any); !isTable {
		source = l.layers[l.layers.setter(l.merged, path)].Place(path)
	}
	if _, isTable := value.(map[string]any); isTable || (value == nil && described.is("object")) {
		l.listTable(path, given, described)
	} else if value != nil {
		l.values = append(l.values, Value{Key: tomlfile.Key(path), Value: l.spell(path, value, described), Source: source})
	}
}

func (l *lister) listTable(path []string, given any, described schema) {
	table, _ := given.(map[string]any)
	defaults, _ := described["default"].(map[string]any)
	keys := slices.Concat(slices.Collect(maps.Keys(table)), slices.Collect(maps.Keys(defaults)))
	if !slices.Equal(path, []string{pluginsTable}) { // a plugin with no table has no values
		keys = append(keys, described.keys()...)
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		member := described.inside(described.member(key))
		if inherited := defaults[key]; inherited != nil && member != nil {
			member = maps.Clone(member)
			member["default"] = inherited
		}
		l.list(append(slices.Clip(path), key), table[key], member)
	}
}

// inside describes a part of a value, given what the schema says of that part.
// All that is in a secret is secret, and all that is in a free-form value is free.
func (s schema) inside(part schema) schema {
	switch {
	case s == nil:
		return nil
	case s.isSecret():
		return schema{"writeOnly": true}
	case part == nil && s.isFreeForm():
		return schema{}
	}
	return part
}

// spell writes a value in TOML's inline syntax.
func (l *lister) spell(path []string, value any, described schema) string {
	if kind := secrecyOf(path, value, described); kind != public {
		l.noteSecrets(path, value, kind)
		return settings.Redacted
	}
	var parts []string
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			parts = append(parts, l.spell(path, element, described.inside(described.items())))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			spelt := l.spell(append(slices.Clip(path), key), value[key], described.inside(described.member(key)))
			parts = append(parts, tomlfile.Key([]string{key})+" = "+spelt)
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case string:
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // any string can be written, and JSON's escapes are TOML's too
		return strings.TrimSpace(quoted.String())
	}
	return fmt.Sprint(value)
}
