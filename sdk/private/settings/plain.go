package settings

import (
	"encoding"
	"reflect"
	"time"
)

// plain returns a value as a config would spell it, without its secrets, or nil
// if it is not set.
func plain(value reflect.Value) any {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer, kind == reflect.Interface:
		if value.IsNil() {
			return nil
		}
		return plain(value.Elem())
	case isDuration(value.Type()):
		return time.Duration(value.Int()).String()
	case isText(value.Type()), kind == reflect.String:
		if text := textOf(value); text != "" {
			return text
		}
		return nil
	case kind == reflect.Struct:
		return plainTable(value)
	case kind == reflect.Map, kind == reflect.Slice:
		return plainElements(value)
	}
	return value.Interface()
}

func textOf(value reflect.Value) string {
	if marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](copyOf(value).Addr()); ok {
		text, _ := marshaler.MarshalText() // a value that has no text is shown as not set
		return string(text)
	}
	if value.Kind() == reflect.String {
		return value.String()
	}
	return ""
}

func plainTable(value reflect.Value) map[string]any {
	table := map[string]any{}
	for _, f := range fieldsOf(value.Type()) {
		if member, err := value.FieldByIndexErr(f.index); err == nil && !f.secret {
			if spelled := plain(member); spelled != nil {
				table[f.key] = spelled
			}
		}
	}
	return table
}

func plainElements(value reflect.Value) any {
	if value.Len() == 0 {
		return nil
	}
	table, array := map[string]any{}, []any{}
	for key, element := range value.Seq2() {
		spelled := plain(element)
		if spelled == nil {
			spelled = ""
		}
		if value.Kind() == reflect.Map {
			table[key.String()] = spelled
		} else {
			array = append(array, spelled)
		}
	}
	if value.Kind() == reflect.Map {
		return table
	}
	return array
}
