package promise

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Commands lists a command, those below it, and their flags.
func Commands(command *cobra.Command) []string {
	if command.Hidden {
		return nil
	}
	path := command.CommandPath()
	lines := []string{path}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s %s", path, flag.Name, flag.Value.Type()))
		if flag.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s", path, flag.Shorthand))
		}
	})
	for _, below := range command.Commands() {
		lines = append(lines, Commands(below)...)
	}
	return lines
}

// JSON lists the members of what a T is encoded as, with their kinds.
func JSON[T any](name string) []string { return members(name+" ", reflect.TypeFor[T](), nil) }

func members(path string, t reflect.Type, enclosing []reflect.Type) (lines []string) {
	switch {
	case t.Implements(reflect.TypeFor[json.Marshaler]()), t.Implements(reflect.TypeFor[encoding.TextMarshaler]()),
		slices.Contains(enclosing, t):
		return []string{path + " " + t.String()}
	case t.Kind() == reflect.Pointer:
		return members(path, t.Elem(), enclosing)
	case t.Kind() == reflect.Slice:
		return members(path+"[]", t.Elem(), enclosing)
	case t.Kind() == reflect.Map:
		return members(path+".*", t.Elem(), enclosing)
	case t.Kind() != reflect.Struct:
		return []string{path + " " + t.Kind().String()}
	}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			lines = append(lines, members(path, field.Type, append(enclosing, t))...)
		case field.IsExported() && name != "-":
			lines = append(lines, members(path+"."+cmp.Or(name, field.Name), field.Type, append(enclosing, t))...)
		}
	}
	return lines
}

// Keys lists the keys of a JSON Schema below a prefix, with their types and choices.
func Keys(prefix string, schema json.RawMessage) (lines []string) {
	var s struct {
		Type, Items, AdditionalProperties json.RawMessage
		Enum                              []json.RawMessage
		Properties                        map[string]json.RawMessage
	}
	if json.Unmarshal(schema, &s) != nil { // absent, or a mere true or false
		return nil
	}
	if prefix != "" {
		lines = append(lines, prefix+" "+cmp.Or(strings.Join(strings.Fields(string(s.Type)), ""), "any"))
	}
	for _, choice := range s.Enum {
		lines = append(lines, prefix+" = "+string(choice))
	}
	for key, property := range s.Properties {
		lines = append(lines, Keys(strings.TrimPrefix(prefix+"."+key, "."), property)...)
	}
	return slices.Concat(lines, Keys(prefix+"[]", s.Items), Keys(prefix+".*", s.AdditionalProperties))
}
