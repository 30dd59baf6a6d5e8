package preflight

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// The values here are those of a cloned [sdk.Object]: its maps and lists have one type each.

func asMap(value any) map[string]any {
	if object, ok := value.(sdk.Object); ok {
		return object
	}
	fields, _ := value.(map[string]any)
	return fields
}

// childKeys returns a map's sorted keys, or a list's indexes.
func childKeys(value any) []string {
	steps := slices.Sorted(maps.Keys(asMap(value)))
	items, _ := value.([]any)
	for i := range items {
		steps = append(steps, strconv.Itoa(i))
	}
	return steps
}

func valueAt(value any, path []string) any {
	for _, step := range path {
		items, _ := value.([]any)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		} else {
			value = asMap(value)[step]
		}
	}
	return value
}

func setAt(object sdk.Object, path []string, value any) {
	parent, last := valueAt(object, path[:len(path)-1]), path[len(path)-1]
	if items, isList := parent.([]any); isList {
		i, _ := strconv.Atoi(last) // the path was taken from the object
		items[i] = value
	} else {
		asMap(parent)[last] = value
	}
}

func removeAt(object sdk.Object, path []string) {
	above, last := path[:len(path)-1], path[len(path)-1]
	if items, isList := valueAt(object, above).([]any); isList {
		i, _ := strconv.Atoi(last) // the path was taken from the object
		setAt(object, above, slices.Delete(items, i, i+1))
	} else {
		delete(asMap(valueAt(object, above)), last)
	}
}

func eachText(path []string, value any, visit func(path []string, text string)) {
	if text, ok := value.(string); ok {
		visit(slices.Clone(path), text)
	}
	for _, step := range childKeys(value) {
		eachText(append(path, step), valueAt(value, []string{step}), visit)
	}
}

// resolve follows a field as the server spells it, for as far as the object has it:
// spec.ports[0].port, data[app.conf], .data.app.conf or .spec.ports[port=80,protocol="TCP"].
func resolve(value any, field string) (path []string, rest string) {
	for {
		step, after, found := nextStep(value, strings.TrimPrefix(field, "."))
		if !found {
			return path, field
		}
		path, field, value = append(path, step), after, valueAt(value, []string{step})
	}
}

func nextStep(value any, field string) (step, rest string, found bool) {
	selector, afterSelector, _ := strings.Cut(strings.TrimPrefix(field, "["), "]")
	_, isList := value.([]any)
	steps := childKeys(value)
	if !isList {
		slices.Reverse(steps) // a key comes before those that it starts with
	}
	for _, step := range steps {
		selected := selector == step || (isList && selects(selector, valueAt(value, []string{step})))
		after, starts := strings.CutPrefix(field, step)
		switch {
		case strings.HasPrefix(field, "[") && selected:
			return step, afterSelector, true
		case starts && step != "" && (after == "" || after[0] == '.' || after[0] == '['):
			return step, after, true
		}
	}
	return "", "", false
}

// selects matches name="app". A key that the item lacks is one that has a default.
func selects(selector string, item any) bool {
	matched := false
	for pair := range strings.SplitSeq(selector, ",") {
		key, want, _ := strings.Cut(pair, "=")
		if value, has := asMap(item)[key]; has {
			if got, _ := json.Marshal(value); string(got) != want { // it came as JSON
				return false
			}
			matched = true
		}
	}
	return matched
}
