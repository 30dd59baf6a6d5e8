package settings

import (
	"encoding"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

// field is one key of a table.
type field struct {
	key   string
	doc   string
	index []int
	local bool
	rules
	provision Provision
}

// rules are the tags that also apply to a field's elements.
type rules struct {
	enum   []string
	secret bool
}

// fieldsOf lists a struct's keys, with those of the structs that it embeds.
// As in Go, the shallower of two fields with the same key hides the other.
func fieldsOf(table reflect.Type) []field {
	var fields []field
	add := func(f field) {
		if i := slices.IndexFunc(fields, func(other field) bool { return other.key == f.key }); i < 0 {
			fields = append(fields, f)
		} else if len(f.index) < len(fields[i].index) {
			fields[i] = f
		}
	}
	for i := range table.NumField() {
		declared := table.Field(i)
		key, _, _ := strings.Cut(declared.Tag.Get("toml"), ",")
		switch {
		case key == "-":
		case key == "" && embedsTable(declared):
			for _, inner := range fieldsOf(pointee(declared.Type)) {
				inner.index = append([]int{i}, inner.index...)
				inner.secret = inner.secret || declared.Tag.Get("secret") == "true"
				add(inner)
			}
		case declared.IsExported():
			add(newField(key, declared))
		}
	}
	return fields
}

func newField(key string, declared reflect.StructField) field {
	if key == "" {
		key = snakeCase(declared.Name)
	}
	f := field{key: key, doc: declared.Tag.Get("doc"), index: declared.Index, local: declared.Tag.Get("local") == "true"}
	f.secret, f.provision = declared.Tag.Get("secret") == "true", Provision(declared.Tag.Get("provision"))
	if enum := declared.Tag.Get("enum"); enum != "" {
		f.enum = strings.Split(enum, ",")
	}
	return f
}

// embedsTable leaves out a pointer to an unexported struct, which reflection cannot set.
func embedsTable(declared reflect.StructField) bool {
	inner := pointee(declared.Type)
	return declared.Anonymous && inner.Kind() == reflect.Struct && !isText(inner) &&
		(declared.IsExported() || inner == declared.Type)
}

// in returns the field of a struct, making the embedded structs on the way.
func (f field) in(table reflect.Value) reflect.Value {
	for _, i := range f.index {
		table = allocate(table).Field(i)
	}
	return table
}

// allocate follows pointers, making what they lack.
func allocate(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer {
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		value = value.Elem()
	}
	return value
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isDuration(t reflect.Type) bool { return t == reflect.TypeFor[time.Duration]() }

var (
	wordEnd = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	// Two small letters must follow, so that "SANs" stays one word.
	acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)
)

func snakeCase(name string) string {
	return strings.ToLower(wordEnd.ReplaceAllString(acronymEnd.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}
