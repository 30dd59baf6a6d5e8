package settings

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// schema is the part of JSON Schema that a config struct needs.
type schema struct {
	Type        string   `json:"type,omitempty"`
	Description string   `json:"description,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Default     any      `json:"default,omitempty"`
	// Format is "duration" or "size" for a string that needs a unit. JSON Schema's own
	// "format" is not used, since to editors its "duration" means ISO 8601.
	Format string `json:"x-format,omitempty"`
	// WriteOnly marks a secret.
	WriteOnly  bool               `json:"writeOnly,omitempty"`
	Minimum    *int               `json:"minimum,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	// Local marks a key that the nodes of a cluster need not agree on.
	Local bool `json:"x-local,omitempty"`
	// Provision says how a fleet's drop-ins get the key.
	Provision Provision `json:"x-provision,omitempty"`
	// Additional is false or a *schema.
	Additional any `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of a config struct, with each key's type,
// description, default and choices. A secret is "writeOnly" and shows no default.
// The error names a field whose type cannot be set from a config.
func Schema[C any](defaults C) (json.RawMessage, error) {
	defaults = clone(defaults)
	root, err := describe(reflect.ValueOf(&defaults).Elem(), rules{}, nil)
	if err != nil {
		return nil, err
	}
	if root.Type != "object" {
		return nil, fmt.Errorf("a config must be a struct or a map, not %T", defaults)
	}
	return json.Marshal(root)
}

// describe is given the types that enclose value, so that a recursive one ends.
func describe(value reflect.Value, r rules, enclosing []reflect.Type) (*schema, error) {
	t := pointee(value.Type())
	if slices.Contains(enclosing, t) {
		return &schema{WriteOnly: r.secret}, nil
	}
	enclosing = append(slices.Clip(enclosing), t)
	s := &schema{Type: jsonType(t), WriteOnly: r.secret}
	if !r.secret {
		s.Default = plain(value)
	}
	var err error
	switch {
	case s.Type == "string":
		s.Enum, s.Format = r.enum, formatOf(t)
	case s.Type == "array":
		s.Items, err = describeElement(t, r, enclosing)
	case s.Type == "object" && t.Kind() == reflect.Map:
		s.Additional, err = describeElement(t, r, enclosing)
	case s.Type == "object":
		err = s.addFields(allocate(value), r, enclosing)
	case s.Type == "" && (t.Kind() != reflect.Interface || t.NumMethod() > 0):
		err = fmt.Errorf("a config cannot contain a %s", t)
	case reflect.Zero(t).CanUint():
		s.Minimum = new(0)
	}
	return s, err
}

func describeElement(container reflect.Type, r rules, enclosing []reflect.Type) (*schema, error) {
	element, err := describe(reflect.New(container.Elem()).Elem(), r, enclosing)
	if err == nil {
		element.Default = nil
	}
	return element, err
}

func (s *schema) addFields(table reflect.Value, r rules, enclosing []reflect.Type) error {
	s.Default, s.Additional, s.Properties = nil, false, map[string]*schema{}
	for _, f := range fieldsOf(table.Type()) {
		property, err := describe(f.in(table), rules{enum: f.enum, secret: f.secret || r.secret}, enclosing)
		if err == nil {
			err = f.provision.check(property, len(enclosing) == 1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.key, err)
		}
		property.Description, property.Local, property.Provision = f.doc, f.local, f.provision
		s.Properties[f.key] = property
	}
	return nil
}

func formatOf(t reflect.Type) string {
	switch {
	case isDuration(t):
		return "duration"
	case t == reflect.TypeFor[Size]():
		return "size"
	}
	return ""
}

// jsonType returns "" for a type that has no one JSON type.
func jsonType(t reflect.Type) string {
	switch zero, kind := reflect.Zero(t), t.Kind(); {
	case kind == reflect.String, isText(t), isDuration(t):
		return "string"
	case kind == reflect.Bool:
		return "boolean"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	case kind == reflect.Slice:
		return "array"
	case kind == reflect.Struct, kind == reflect.Map && t.Key().Kind() == reflect.String:
		return "object"
	}
	return ""
}
