package manifest

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// field is where an object has a text.
type field struct {
	path []string
	// label is what the text is called: its key, its variable's name, or the flag before it.
	label string
	// mapping is the nearest mapping around it.
	mapping sdk.Object
}

func (f field) below(step, label string, mapping sdk.Object) field {
	return field{path: append(slices.Clip(f.path), step), label: label, mapping: mapping}
}

func (f field) key() string { return f.path[len(f.path)-1] }

// mayNameImages is false for a CRD, whose texts are documentation, and for a
// Secret, of which nothing may reach a message or a registry.
func mayNameImages(object sdk.Object) bool {
	kind := object.String("kind")
	return kind != "CustomResourceDefinition" && kind != "Secret"
}

// editFields edits each text of a clone in place.
func editFields(object sdk.Object, edit func(f field, text string) string) {
	if mayNameImages(object) {
		editValue(field{}, map[string]any(object), edit)
	}
}

func editValue(f field, value any, edit func(field, string) string) any {
	switch value := value.(type) {
	case string:
		return edit(f, value)
	case []any:
		label := f.label
		for i, item := range value {
			value[i], label = editValue(f.below(strconv.Itoa(i), label, f.mapping), item, edit), f.label
			if flag, _ := item.(string); strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") {
				label = flag
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			// An export from a cluster has these, and they describe an earlier state.
			if key == "kubectl.kubernetes.io/last-applied-configuration" || key == "status" && f.path == nil {
				continue
			}
			value[key] = editValue(f.below(key, labelOf(f, value, key), value), value[key], edit)
		}
	}
	return value
}

func labelOf(parent field, mapping sdk.Object, key string) string {
	switch {
	case key == "value" && mapping.String("name") != "":
		return mapping.String("name")
	case key == "reference" && parent.label == "image":
		return parent.label
	}
	return key
}
