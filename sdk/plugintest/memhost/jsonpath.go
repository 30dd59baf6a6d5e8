package memhost

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// evaluate follows the common part of kubectl's JSONPath: .key, with dots
// escaped, [INDEX], and [?(@.key=="value")], which takes the first match.
func evaluate(object sdk.Object, path string) (string, error) {
	step := regexp.MustCompile(`^(?:\.((?:\\\.|[\w/-])+)|\[(\d+)\]|\[\?\(@\.([\w.]+)\s*==\s*["']([^"']*)["']\)\])`)
	var value any = map[string]any(object)
	for rest := strings.TrimSuffix(strings.TrimPrefix(path, "{"), "}"); rest != ""; {
		match := step.FindStringSubmatch(rest)
		if match == nil {
			return "", fmt.Errorf("the in-memory API cannot follow JSONPath %s from %q on", path, rest)
		}
		rest = rest[len(match[0]):]
		value = follow(value, match[1], match[2], match[3], match[4])
	}
	return show(value), nil
}

func follow(value any, field, index, filterKey, filterValue string) any {
	if field != "" {
		fields, _ := value.(map[string]any)
		return fields[strings.ReplaceAll(field, `\.`, ".")]
	}
	elements, _ := value.([]any)
	for i, element := range elements {
		fields, _ := element.(map[string]any)
		filtered := show(sdk.Object(fields).Get(strings.Split(filterKey, ".")...))
		if index == strconv.Itoa(i) || (filterKey != "" && filtered == filterValue) {
			return element
		}
	}
	return nil
}
