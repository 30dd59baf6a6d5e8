package charts

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// shownDifferences keeps the message to a screen.
const shownDifferences = 20

// compare names where two renders differ, and never what they contain there.
func compare(first, second []sdk.Object) error {
	var places []string
	for _, object := range first {
		twin := slices.IndexFunc(second, sameAs(object))
		if twin < 0 {
			places = append(places, object.String("kind")+" "+object.Ref().Namespace+"/…: metadata.name")
			continue
		}
		for _, field := range differences("", map[string]any(object.Clone()), map[string]any(second[twin].Clone())) {
			places = append(places, fmt.Sprintf("%s: %s", object.Ref(), strings.TrimPrefix(field, ".")))
		}
	}
	if len(places) == 0 && len(first) != len(second) {
		places = []string{"the number of objects"}
	}
	if len(places) == 0 {
		return nil
	}
	if more := len(places) - shownDifferences; more > 0 {
		places = append(places[:shownDifferences], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("two renders differ, so every device would share what is meant to be random:\n  %s\n"+
		"set each through the chart's values: a password to ${keelson.secret.NAME}, "+
		"with [secrets.NAME] in component.toml", strings.Join(places, "\n  "))
}

func differences(path string, a, b any) (paths []string) {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	tableA, _ := a.(map[string]any)
	tableB, _ := b.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(tableA)) {
		if other, shared := tableB[key]; shared {
			paths = append(paths, differences(path+"."+key, tableA[key], other)...)
		}
	}
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	for i := range min(len(listA), len(listB)) {
		paths = append(paths, differences(fmt.Sprintf("%s[%d]", path, i), listA[i], listB[i])...)
	}
	if len(paths) == 0 {
		return []string{path}
	}
	return paths
}
