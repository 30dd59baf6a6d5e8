package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

const variablePrefix = "KEELSON_"

// variable is one of the environment's that sets a key.
type variable struct{ name, value string }

// variableName returns the variable that stands for a key.
func variableName(path ...string) string {
	return variablePrefix + words(strings.Join(path, "_"))
}

func words(key string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(key))
}

// nameOf turns the words of a variable into a plugin's or component's name.
func nameOf(words string) string { return strings.ToLower(strings.ReplaceAll(words, "_", "-")) }

// configVariables keeps the last value of each variable whose first word is a table.
func configVariables(environ []string) []string {
	tables := hostSchema().keys()
	kept := map[string]string{}
	for _, pair := range environ {
		name, _, _ := strings.Cut(pair, "=")
		isIn := func(table string) bool { return strings.HasPrefix(name, variableName(table)+"_") }
		if slices.ContainsFunc(tables, isIn) {
			kept[name] = pair
		}
	}
	return slices.Sorted(maps.Values(kept))
}

func splitVariables(environ []string) (shared, ofPlugins []variable) {
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		// An environment file that was saved on Windows leaves a carriage return.
		v := variable{name: name, value: strings.TrimSuffix(value, "\r")}
		if strings.HasPrefix(name, variableName(pluginsTable)+"_") {
			ofPlugins = append(ofPlugins, v)
		} else {
			shared = append(shared, v)
		}
	}
	return shared, ofPlugins
}

// below returns the words of the name that follow those of a table.
func (v variable) below(table ...string) (string, bool) {
	if len(table) == 0 {
		return strings.CutPrefix(v.name, variablePrefix)
	}
	return strings.CutPrefix(v.name, variableName(table...)+"_")
}

func (v variable) sharedLayer() *tomlfile.File {
	rest, ofComponent := v.below(componentsTable)
	if last := strings.LastIndex(rest, "_"); ofComponent && last > 0 {
		return v.layer([]string{componentsTable, nameOf(rest[:last])}, hostSchema().member(componentsTable).member(""))
	}
	return v.layer(nil, hostSchema())
}

// layer sets the key below a table that the variable's name spells.
func (v variable) layer(table []string, described schema) *tomlfile.File {
	rest, _ := v.below(table...)
	path, leaf := described.resolve(rest)
	content := sdk.Object{}
	content.Set(leaf.read(v.value), slices.Concat(table, path)...)
	return &tomlfile.File{Name: v.name, Table: content}
}

// claimVariables gives each variable to the plugin with the longest name that
// fits, since only the known names tell where a name ends and a key begins.
func (c *Config) claimVariables(variables []variable) error {
	plugins := slices.Collect(maps.Keys(c.layers.merged().Object(pluginsTable)))
	shortestFirst := func(a, b variable) int { return len(a.name) - len(b.name) }
	for _, v := range slices.SortedFunc(slices.Values(variables), shortestFirst) {
		rest, _ := v.below(pluginsTable)
		if name, enables := strings.CutSuffix(rest, "_ENABLED"); enables && v.owner(plugins) == "" {
			plugins = append(plugins, nameOf(name))
		}
	}
	var unclaimed []error
	for _, v := range variables {
		plugin := v.owner(plugins)
		switch key, _ := v.below(pluginsTable, plugin); {
		case plugin == "":
			unclaimed = append(unclaimed, fmt.Errorf("%s: no plugin of that name has a table; add one, or set %s=true",
				v.name, variableName(pluginsTable, "NAME", "enabled")))
		case isHostKey(strings.ToLower(key)):
			c.layers = append(c.layers, v.layer([]string{pluginsTable, plugin}, hostKeysSchema()))
		default:
			c.pending[plugin] = append(c.pending[plugin], v)
		}
	}
	return errors.Join(unclaimed...)
}

func (v variable) owner(plugins []string) string {
	owner := ""
	for _, plugin := range plugins {
		if _, fits := v.below(pluginsTable, plugin); fits && len(plugin) > len(owner) {
			owner = plugin
		}
	}
	return owner
}

// pendingSetter returns the name of the plugin's variable that set a key, if one did.
func (c *Config) pendingSetter(path []string) string {
	if len(path) < 3 || path[0] != pluginsTable {
		return ""
	}
	for end := len(path); end > 2; end-- {
		for _, v := range c.pending[path[1]] {
			if !strings.EqualFold(v.name, variableName(path[:end]...)) {
				continue
			}
			// An inline table leaves the keys that it does not name to the files.
			table, isTable := parseValue(v.value).(map[string]any)
			if !isTable || end == len(path) || reach(table, path[end:]) > 0 {
				return v.name
			}
		}
	}
	return ""
}

// resolve finds the key that a variable's words spell. Words that match none
// become a key in lower case, for the table's owner to take or refuse.
func (s schema) resolve(rest string) ([]string, schema) {
	table := ""
	for _, key := range s.keys() {
		if strings.EqualFold(words(key), rest) {
			return []string{key}, s.member(key)
		}
		if strings.HasPrefix(rest, words(key)+"_") && s.member(key).is("object") && len(key) > len(table) {
			table = key
		}
	}
	if table == "" {
		key := strings.ToLower(rest)
		return []string{key}, s.member(key)
	}
	path, leaf := s.member(table).resolve(rest[len(words(table))+1:])
	return append([]string{table}, path...), leaf
}

// read gives a variable's text the schema's type. Text that does not fit stays
// text, and the table's owner then says what it should have been.
func (s schema) read(text string) any {
	switch {
	case s.is("string"):
		return text
	case s.is("boolean"):
		if truth, err := strconv.ParseBool(strings.TrimSpace(text)); err == nil {
			return truth
		}
		return text
	case s.is("array") && !strings.HasPrefix(strings.TrimSpace(text), "["):
		array := []any{}
		for element := range strings.SplitSeq(text, ",") {
			if element = strings.TrimSpace(element); element != "" {
				array = append(array, s.items().read(element))
			}
		}
		return array
	}
	return parseValue(text)
}

// parseValue reads text as a TOML value if it is one.
func parseValue(text string) any {
	file, err := tomlfile.Parse("", []byte("value = "+text))
	if err != nil || len(file.Table) != 1 {
		return text
	}
	return file.Table["value"]
}
