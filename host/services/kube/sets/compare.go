package sets

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// FieldChange is one changed value, as JSON. An absent one is empty, and a
// Secret's is "(hidden)".
type FieldChange struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

func compare(live, result sdk.Object) []FieldChange {
	from, to := leaves(live), leaves(result)
	paths := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(paths)
	var changes []FieldChange
	for _, path := range slices.Compact(paths) {
		change := FieldChange{Path: path, From: from[path], To: to[path]}
		if change.From == change.To {
			continue
		}
		// An annotation may contain a copy of the data, as kubectl's does.
		if api.IsSecret(live.Ref()) && !strings.HasPrefix(path, ".metadata.labels.") {
			change.From, change.To = hidden(change.From), hidden(change.To)
		}
		changes = append(changes, change)
	}
	return changes
}

func hidden(value string) string {
	if value == "" {
		return ""
	}
	return "(hidden)"
}

// leaves returns an object's values by path, without anyone's bookkeeping.
func leaves(object sdk.Object) map[string]string {
	object = object.Clone()
	delete(object, "status")
	for _, key := range []string{"managedFields", "resourceVersion", "generation"} {
		delete(object.Object("metadata"), key)
	}
	delete(object.Object("metadata", "annotations"), digestAnnotation)
	delete(object.Object("metadata", "labels"), managedLabel)
	values := map[string]string{}
	flatten("", map[string]any(object), values)
	delete(values, ".metadata.annotations")
	delete(values, ".metadata.labels")
	return values
}

func flatten(path string, value any, into map[string]string) {
	fields, _ := value.(map[string]any)
	for key, field := range fields {
		flatten(path+"."+key, field, into)
	}
	elements, _ := value.([]any)
	for i, element := range elements {
		flatten(fmt.Sprintf("%s[%d]", path, i), element, into)
	}
	if len(fields)+len(elements) == 0 {
		text, _ := json.Marshal(value) // it came from JSON
		into[path] = string(text)
	}
}
