package settings

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	kubejson "sigs.k8s.io/json"
)

// Problem is one mistake in a table. It converts to an sdk.Problem.
type Problem struct {
	// Path leads to the key at fault. An array's element is named by its index.
	Path    []string
	Message string
}

// Decode merges a JSON object into a deep copy of defaults: tables merge key by
// key, and an array replaces the default. It reports every mistake, in the order
// of the keys. Empty data gives the defaults.
func Decode[C any](data []byte, defaults C) (C, []Problem) {
	config := clone(defaults)
	var table map[string]any
	if len(bytes.TrimSpace(data)) > 0 && kubejson.UnmarshalCaseSensitivePreserveInts(data, &table) != nil {
		return config, []Problem{{Message: "must be a table"}}
	}
	var d decoder
	d.value(place{}, table, reflect.ValueOf(&config).Elem())
	return config, d.problems
}

type decoder struct{ problems []Problem }

// place is where a value is, and the rules that apply there.
type place struct {
	path []string
	rules
}

func (p place) child(key string) place {
	p.path = append(slices.Clip(p.path), key)
	return p
}

func (d *decoder) fail(at place, format string, args ...any) {
	d.problems = append(d.problems, Problem{Path: at.path, Message: fmt.Sprintf(format, args...)})
}

func (d *decoder) value(at place, given any, into reflect.Value) {
	into = allocate(into)
	switch kind := into.Kind(); {
	case isText(into.Type()):
		d.text(at, given, into)
	case isDuration(into.Type()):
		d.duration(at, given, into)
	case kind == reflect.Struct:
		d.table(at, given, into)
	case kind == reflect.Map:
		d.entries(at, given, into)
	case kind == reflect.Slice:
		d.array(at, given, into)
	case kind == reflect.Interface:
		if merged := overlay(into.Interface(), given); merged != nil {
			into.Set(reflect.ValueOf(merged))
		} else {
			into.SetZero()
		}
	default:
		d.scalar(at, given, into)
	}
}

func (d *decoder) table(at place, given any, into reflect.Value) {
	table, ok := expect[map[string]any](d, at, given, "a table")
	if !ok {
		return
	}
	fields := map[string]field{}
	for _, f := range fieldsOf(into.Type()) {
		fields[f.key] = f
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		child := at.child(key)
		f, known := fields[key]
		if !known {
			d.fail(child, "unknown key; %s", keyAdvice(key, slices.Sorted(maps.Keys(fields))))
			continue
		}
		child.rules = rules{enum: f.enum, secret: f.secret || at.secret}
		d.value(child, table[key], f.in(into))
	}
}

func (d *decoder) entries(at place, given any, into reflect.Value) {
	table, ok := expect[map[string]any](d, at, given, "a table")
	if !ok {
		return
	}
	if into.IsNil() {
		into.Set(reflect.MakeMap(into.Type()))
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key := reflect.ValueOf(name).Convert(into.Type().Key())
		entry := reflect.New(into.Type().Elem()).Elem()
		if existing := into.MapIndex(key); existing.IsValid() {
			entry.Set(existing)
		}
		d.value(at.child(name), table[name], entry)
		into.SetMapIndex(key, entry)
	}
}

func (d *decoder) array(at place, given any, into reflect.Value) {
	array, ok := expect[[]any](d, at, given, "an array")
	if !ok {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(array), len(array)))
	for i, element := range array {
		d.value(at.child(strconv.Itoa(i)), element, into.Index(i))
	}
}

// overlay merges a free-form value over its default.
func overlay(base, given any) any {
	table, isTable := given.(map[string]any)
	if !isTable {
		return given
	}
	merged := map[string]any{}
	// The default may have a named map type, such as sdk.Object.
	if defaults := reflect.ValueOf(base); defaults.IsValid() && defaults.CanConvert(reflect.TypeOf(merged)) {
		existing, _ := reflect.TypeAssert[map[string]any](defaults.Convert(reflect.TypeOf(merged)))
		maps.Copy(merged, existing)
	}
	for key, value := range table {
		merged[key] = overlay(merged[key], value)
	}
	return merged
}
