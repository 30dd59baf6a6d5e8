package refpage

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Schema is a JSON Schema as package settings writes it.
type Schema struct {
	Type, Description string
	Enum              []string
	Default           json.RawMessage
	Format            string `json:"x-format"`
	Secret            bool   `json:"writeOnly"`
	Local             bool   `json:"x-local"`
	Items             *Schema
	Properties        map[string]*Schema
	// Values describes the values of a table whose keys the user chooses.
	Values *Schema `json:"additionalProperties"`
}

// UnmarshalJSON reads false, which forbids further keys, as an empty schema.
func (s *Schema) UnmarshalJSON(data []byte) error {
	if string(data) == "false" {
		return nil
	}
	type fields Schema
	return json.Unmarshal(data, (*fields)(s))
}

// Parse reads a schema. No data is a table without keys.
func Parse(t testing.TB, data json.RawMessage) *Schema {
	t.Helper()
	s := &Schema{}
	if len(data) > 0 {
		if err := json.Unmarshal(data, s); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// Table returns a Markdown table of the schema's keys, nested ones included.
func (s *Schema) Table() string {
	keys := s.keys("")
	if len(keys) == 0 {
		return "It has no keys of its own.\n"
	}
	table := Row("Key", "Type", "Default", "Description") + "|---|---|---|---|\n"
	for _, k := range keys {
		table += Row(Code(k.path), k.typeName(), k.defaultValue(), k.explanation())
	}
	return table
}

// WantDescribed fails for each key of the named table that has no description.
func (s *Schema) WantDescribed(t testing.TB, table string) {
	t.Helper()
	for _, k := range s.keys("") {
		if k.Description == "" {
			t.Errorf("%s: the key %s has no description: give its field a doc tag", table, k.path)
		}
	}
}

type key struct {
	*Schema
	path string
}

func (s *Schema) keys(path string) []key {
	if s == nil {
		return nil
	}
	keys := append(s.Items.keys(path+"[]"), s.Values.keys(path+".NAME")...)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		k := key{s.Properties[name], strings.TrimPrefix(path+"."+name, ".")}
		keys = append(append(keys, k), k.keys(k.path)...)
	}
	return keys
}

func (s *Schema) typeName() string {
	switch {
	case s.Items != nil:
		return "array of " + plural(s.Items.typeName())
	case s.Values != nil && s.Values.Type != "":
		return "table of " + plural(s.Values.typeName())
	case s.Type == "object":
		return "table"
	}
	return cmp.Or(s.Format, s.Type, "value")
}

// defaultValue leaves out a zero amount, which often stands for a default that the description gives.
func (s *Schema) defaultValue() string {
	compact, _ := json.Marshal(s.Default) // it has parsed
	if slices.Contains([]string{"null", "0", `"0s"`, `"0B"`, "{}"}, string(compact)) {
		return ""
	}
	return Code(string(compact))
}

func (s *Schema) explanation() string {
	text := Prose(s.Description)
	if choices := cmp.Or(s.Items, s).Enum; len(choices) > 0 {
		text += " Choices: `\"" + strings.Join(choices, "\"`, `\"") + "\"`."
	}
	if s.Secret {
		text += " **Secret.**"
	}
	if s.Local {
		text += " **May differ between nodes.**"
	}
	return text
}

// plural turns "array of strings" into "arrays of strings".
func plural(typeName string) string {
	first, rest, _ := strings.Cut(typeName, " ")
	return strings.TrimSpace(first + "s " + rest)
}
