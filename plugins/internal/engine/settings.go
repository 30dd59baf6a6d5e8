package engine

import (
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// RefuseKeys adds a problem for each key of a table that wayOut lists.
func RefuseKeys[V any](problems *sdk.Problems, table string, given map[string]V, wayOut map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(wayOut)) {
		if _, set := given[key]; set {
			problems.Add(table+"."+key, "is set by Keelson: %s", wayOut[key])
		}
	}
}

// CheckSANs adds a problem for each entry of "sans" that no certificate could contain.
func CheckSANs(problems *sdk.Problems, sans []string) {
	for i, san := range sans {
		if err := bootstrap.CheckSAN(san); err != nil {
			problems.Add(fmt.Sprint("sans.", i), "%v", err)
		}
	}
}
