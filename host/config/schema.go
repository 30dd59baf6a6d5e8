package config

import (
	"encoding/json"
	"maps"
	"slices"

	kubejson "sigs.k8s.io/json"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// schema is a JSON Schema, kept untyped because a vendor's may contain anything.
// Nil describes nothing.
type schema sdk.Object

func parseSchema(data json.RawMessage) (schema, error) {
	var s schema
	if len(data) == 0 {
		return s, nil
	}
	err := kubejson.UnmarshalCaseSensitivePreserveInts(data, &s)
	return s, err
}

// schemaOf panics on a type that has no schema, which no input can cause.
func schemaOf[C any](defaults C) schema {
	data, err := settings.Schema(defaults)
	if err != nil {
		panic(err)
	}
	s, _ := parseSchema(data) // it was written just now
	return s
}

func hostKeysSchema() schema { return schemaOf(defaultHostKeys()) }

func hostSchema() schema { return schemaOf(defaultTables()) }

func (s schema) is(jsonType string) bool { return s["type"] == jsonType }

func (s schema) properties() sdk.Object { return sdk.Object(s).Object("properties") }

func (s schema) keys() []string { return slices.Sorted(maps.Keys(s.properties())) }

func (s schema) items() schema { return schema(sdk.Object(s).Object("items")) }

// member describes the value of a table's key.
func (s schema) member(key string) schema {
	if property := s.properties().Object(key); property != nil {
		return schema(property)
	}
	return schema(sdk.Object(s).Object("additionalProperties"))
}

// withHostKeys returns the schema of a plugin's table as it is written.
func (s schema) withHostKeys() schema {
	whole := sdk.Object{"type": "object"}
	maps.Copy(whole, sdk.Object(s).Clone())
	delete(whole, "$schema")
	for key, property := range hostKeysSchema().properties() {
		whole.Set(property, "properties", key)
	}
	return schema(whole)
}

// wholeSchema describes a whole config file. It leaves out a plugin's schema that cannot be read.
func wholeSchema(pluginSchemas map[string]json.RawMessage) schema {
	whole := sdk.Object(hostSchema())
	whole.Set(map[string]any(schema(nil).withHostKeys()), "properties", pluginsTable, "additionalProperties")
	for plugin, data := range pluginSchemas {
		if described, err := parseSchema(data); err == nil && described != nil {
			whole.Set(map[string]any(described.withHostKeys()), "properties", pluginsTable, "properties", plugin)
		}
	}
	return schema(whole)
}

// Schema returns the JSON Schema of a config file, for editors, given the
// plugins' schemas by name.
func Schema(pluginSchemas map[string]json.RawMessage) json.RawMessage {
	whole := wholeSchema(pluginSchemas)
	whole["$schema"] = "http://json-schema.org/draft-07/schema#"
	whole["title"] = "Keelson config"
	data, _ := json.MarshalIndent(whole, "", "  ") // all of it came from JSON
	return append(data, '\n')
}
