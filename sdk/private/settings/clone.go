package settings

import "reflect"

// clone returns a copy that shares no map, slice or pointer of its exported
// fields with the original.
func clone[C any](original C) C {
	detach(reflect.ValueOf(&original).Elem())
	return original
}

// detach replaces whatever a value refers to by a copy.
func detach(value reflect.Value) {
	if value.Kind() == reflect.Struct {
		for i := range value.NumField() {
			detach(value.Field(i))
		}
		return
	}
	if !value.CanSet() || value.IsZero() {
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(copyOf(value.Elem()).Addr())
	case reflect.Interface:
		value.Set(copyOf(value.Elem()))
	case reflect.Slice:
		elements := reflect.MakeSlice(value.Type(), value.Len(), value.Len())
		for i := range value.Len() {
			elements.Index(i).Set(copyOf(value.Index(i)))
		}
		value.Set(elements)
	case reflect.Map:
		entries := reflect.MakeMapWithSize(value.Type(), value.Len())
		for key, entry := range value.Seq2() {
			entries.SetMapIndex(key, copyOf(entry))
		}
		value.Set(entries)
	default:
	}
}

func copyOf(value reflect.Value) reflect.Value {
	duplicate := reflect.New(value.Type()).Elem()
	duplicate.Set(value)
	detach(duplicate)
	return duplicate
}
