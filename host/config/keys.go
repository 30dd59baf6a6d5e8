package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// Keys knows a config's keys, for a source of settings that has only text, such as a spreadsheet.
type Keys struct{ whole schema }

// NewKeys takes the plugins' schemas by name.
func NewKeys(pluginSchemas map[string]json.RawMessage) Keys { return Keys{wholeSchema(pluginSchemas)} }

// Key is one key of a config.
type Key struct {
	Path []string
	// Type is JSON Schema's name for it, and empty in a free-form table.
	Type string
	// Secret says that the value must not be shown.
	Secret bool
	// Shared says that it is a plugin's own key, and not one that the plugin lets a cluster's nodes differ in.
	Shared bool

	described schema
}

// Find returns the key that these steps spell. Case matters only in a name that the user chooses.
// Such a name may contain dots if it is the last step, as a label's does.
func (k Keys) Find(steps []string) (Key, error) {
	key := Key{described: k.whole}
	for len(steps) > 0 {
		table, step, rest := key.described, steps[0], steps[1:]
		isPlugin := slices.Equal(key.Path, []string{pluginsTable})
		known := table.keys()
		at := slices.IndexFunc(known, func(name string) bool { return words(name) == words(step) })
		switch entry := table.member(step); {
		case at >= 0:
			step = known[at]
		case isPlugin:
			return key, fmt.Errorf("the board's image does not carry the plugin %q; %s", step,
				advise(step, known, "name it in build.spare_plugins"))
		case table.isFreeForm():
		case !table.is("object"):
			return key, fmt.Errorf("%s is not a table, so it has no key %q", tomlfile.Key(key.Path), step)
		case entry == nil:
			return key, fmt.Errorf("unknown key %q; %s", step,
				advise(step, known, "the keys here are "+strings.Join(known, ", ")))
		case !entry.is("object") && !entry.isFreeForm():
			step, rest = strings.Join(steps, "."), nil
		}
		key.Path, key.described, steps = append(key.Path, step), table.member(step), rest
		key.Secret = key.Secret || key.described.isSecret()
		if len(key.Path) == 3 && key.Path[0] == pluginsTable {
			key.Shared = !isHostKey(step) && key.described["x-local"] != true
		}
	}
	key.Type, _ = key.described["type"].(string)
	key.Secret = key.Secret || (key.Type != "boolean" && looksSecret(key.Path, ""))
	return key, nil
}

func advise(name string, known []string, otherwise string) string {
	if nearest := settings.Nearest(name, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return otherwise
}

// Read gives a text the key's type, as it would get in a variable.
// Text that does not fit stays text, for the table's owner to refuse.
func (k Key) Read(text string) any { return k.described.read(text) }

// String returns the dotted key.
func (k Key) String() string { return tomlfile.Key(k.Path) }
