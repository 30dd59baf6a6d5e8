package manifest

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
)

// directive is the key by which Kubernetes' strategic merge patches say the same.
const directive = "$patch"

// merge lays patch over base and may change both. Nil means "delete".
func merge(base, patch any) (any, error) {
	switch patch := patch.(type) {
	case map[string]any:
		table, _ := base.(map[string]any)
		merged, err := mergeTable(table, patch)
		if merged == nil {
			return nil, err
		}
		return merged, nil
	case []any:
		list, _ := base.([]any)
		if len(patch) > 0 && allNamed(list) && allNamed(patch) {
			return mergeNamed(list, patch)
		}
	}
	return patch, nil
}

func mergeTable(base, patch map[string]any) (map[string]any, error) {
	switch patch[directive] {
	case "delete":
		return nil, nil
	case "replace":
		base = nil
	case nil:
	default:
		return nil, fmt.Errorf(`%q must be "delete" or "replace"`, directive)
	}
	if base == nil {
		base = map[string]any{}
	}
	delete(patch, directive)
	for key, value := range patch {
		merged, err := merge(base[key], value)
		if err != nil {
			return nil, err
		}
		if base[key] = merged; merged == nil {
			delete(base, key)
		}
	}
	return base, nil
}

func mergeNamed(base, patch []any) ([]any, error) {
	var added []any
	for _, item := range patch {
		index, existing := matchItem(base, item), any(nil)
		if index >= 0 {
			existing = base[index]
		}
		merged, err := merge(existing, item)
		switch {
		case err != nil:
			return nil, err
		case merged == nil && index < 0:
			return nil, fmt.Errorf("there is no item %q to delete", itemText(item, "name"))
		case merged == nil:
			base = slices.Delete(base, index, index+1)
		case index < 0:
			added = append(added, merged)
		default:
			base[index] = merged
		}
	}
	return append(base, added...), nil
}

// matchItem goes by mountPath too where a name repeats, as a volume's mounts may.
func matchItem(list []any, item any) int {
	same := func(key string, other any) bool { return itemText(other, key) == itemText(item, key) }
	first := slices.IndexFunc(list, func(other any) bool { return same("name", other) })
	if first < 0 || !slices.ContainsFunc(list[first+1:], func(other any) bool { return same("name", other) }) {
		return first
	}
	return slices.IndexFunc(list, func(other any) bool { return same("name", other) && same("mountPath", other) })
}

func allNamed(list []any) bool {
	return !slices.ContainsFunc(list, func(item any) bool { return itemText(item, "name") == "" })
}

func itemText(item any, key string) string {
	fields, _ := item.(map[string]any)
	return sdk.Object(fields).String(key)
}
