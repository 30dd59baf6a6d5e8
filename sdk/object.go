package sdk

import (
	"encoding/json"
	"fmt"
)

// Object is a Kubernetes object, or any part of one, as decoded JSON. Getters
// return the zero value for a field that is absent or of another type. As in kubectl,
// a number from the host is an int64 if it fits one, and otherwise a float64.
type Object map[string]any

// Annotations that change how the host treats an object of a component's set.
const (
	// CreateOnly, set to "true", has the object created but never updated.
	CreateOnly = "keelson.dev/create-only"
	// SkipReadiness, set to "true", keeps the object's own readiness from
	// counting towards the component's.
	SkipReadiness = "keelson.dev/skip-readiness"
)

// Ref returns the object's name and kind.
func (o Object) Ref() Ref {
	return Ref{
		APIVersion: o.String("apiVersion"),
		Kind:       o.String("kind"),
		Namespace:  o.String("metadata", "namespace"),
		Name:       o.String("metadata", "name"),
	}
}

// Get returns the value at a path of keys, or nil.
func (o Object) Get(path ...string) any {
	var value any = o
	for _, key := range path {
		value = asObject(value)[key]
	}
	return value
}

// String returns the string at a path.
func (o Object) String(path ...string) string {
	value, _ := o.Get(path...).(string)
	return value
}

// Bool returns the boolean at a path.
func (o Object) Bool(path ...string) bool {
	value, _ := o.Get(path...).(bool)
	return value
}

// Int returns the integer at a path.
func (o Object) Int(path ...string) int64 {
	switch value := o.Get(path...).(type) {
	case int:
		return int64(value)
	case int64:
		return value
	case float64:
		return int64(value)
	case json.Number:
		number, _ := value.Int64()
		return number
	}
	return 0
}

// Object returns the object at a path. It shares memory with o.
func (o Object) Object(path ...string) Object { return asObject(o.Get(path...)) }

// Objects returns the objects of the array at a path. They share memory with o.
func (o Object) Objects(path ...string) []Object {
	switch array := o.Get(path...).(type) {
	case []Object:
		return array
	case []any:
		var objects []Object
		for _, element := range array {
			if object := asObject(element); object != nil {
				objects = append(objects, object)
			}
		}
		return objects
	}
	return nil
}

// Strings returns the strings of the array at a path.
func (o Object) Strings(path ...string) []string {
	switch array := o.Get(path...).(type) {
	case []string:
		return array
	case []any:
		var texts []string
		for _, element := range array {
			if text, ok := element.(string); ok {
				texts = append(texts, text)
			}
		}
		return texts
	}
	return nil
}

// Condition returns the entry of status.conditions that has this type, or nil.
func (o Object) Condition(conditionType string) Object {
	for _, condition := range o.Objects("status", "conditions") {
		if condition.String("type") == conditionType {
			return condition
		}
	}
	return nil
}

// Set puts a value at a path, making the objects that lead there.
func (o Object) Set(value any, path ...string) {
	parent, last := o, len(path)-1
	for _, key := range path[:last] {
		child := asObject(parent[key])
		if child == nil {
			child = Object{}
			parent[key] = map[string]any(child)
		}
		parent = child
	}
	parent[path[last]] = value
}

// Merge lays overlay over o as a JSON merge patch does: objects merge, null
// deletes, and anything else replaces.
func (o Object) Merge(overlay Object) {
	for key, value := range overlay {
		nested := asObject(value)
		switch {
		case value == nil:
			delete(o, key)
		case nested == nil:
			o[key] = cloneValue(value)
		default:
			if asObject(o[key]) == nil {
				o[key] = map[string]any{}
			}
			asObject(o[key]).Merge(nested)
		}
	}
}

// Clone returns a deep copy, which can be written to even if o is nil.
func (o Object) Clone() Object {
	if o == nil {
		return Object{}
	}
	return asObject(cloneValue(o))
}

// Decode fills a struct from the object, by its json tags.
func (o Object) Decode(into any) error {
	data, err := json.Marshal(o)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("decode %s: %w", o.Ref(), err)
	}
	return nil
}

func asObject(value any) Object {
	switch value := value.(type) {
	case Object:
		return value
	case map[string]any:
		return value
	}
	return nil
}

func cloneValue(value any) any {
	if object := asObject(value); object != nil {
		clone := make(map[string]any, len(object))
		for key, element := range object {
			clone[key] = cloneValue(element)
		}
		return clone
	}
	switch array := value.(type) {
	case []any:
		return cloneArray(array)
	case []Object:
		return cloneArray(array)
	case []map[string]any:
		return cloneArray(array)
	case []string:
		return cloneArray(array)
	}
	return value
}

func cloneArray[E any](array []E) []any {
	clone := make([]any, len(array))
	for i, element := range array {
		clone[i] = cloneValue(element)
	}
	return clone
}
