package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
)

// applyRepeats applies an object that lists a port or a variable twice. The API takes
// that from kubectl, but not in a server-side apply, and both entries count: each
// port has its name. So it is written whole, and owned as if applied without repeats.
func (c *Conn) applyRepeats(ctx context.Context, object sdk.Object, how Write) (sdk.Object, error) {
	distinct, dryRun := object.Clone(), how
	dryRun.DryRun = true
	eachKeyedList(distinct, distinct, func(parent sdk.Object, field string, list []sdk.Object) {
		parent[field] = withoutRepeats(field, list)
	})
	merged, err := c.apply(ctx, distinct, dryRun)
	if err != nil {
		return nil, err
	}
	eachKeyedList(merged, object, func(parent sdk.Object, field string, list []sdk.Object) {
		if len(withoutRepeats(field, list)) < len(list) {
			parent[field] = list
		}
	})
	switch {
	case merged.String("metadata", "resourceVersion") == "":
		_, err = c.Create(ctx, object, how)
	case !how.DryRun:
		_, err = c.Update(ctx, merged, how.Manager)
	}
	if err != nil || how.DryRun {
		return merged.Clone(), err
	}
	metadata := sdk.Object{"managedFields": merged.Get("metadata", "managedFields")}
	owners, err := json.Marshal(sdk.Object{"metadata": metadata})
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, object.Ref(), sdk.Patch{Body: owners}, how.Manager)
}

// keyOf returns what tells the entries of a list apart, if the API lets them repeat.
func keyOf(field string, entry sdk.Object) (key string, mayRepeat bool) {
	switch field {
	case "ports":
		port := entry["containerPort"]
		return fmt.Sprint(port, cmp.Or(entry.String("protocol"), "TCP")), port != nil
	case "env", "imagePullSecrets", "secrets":
		return entry.String("name"), true
	case "hostAliases":
		return entry.String("ip"), true
	}
	return "", false
}

func withoutRepeats(field string, list []sdk.Object) []sdk.Object {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(list), func(entry sdk.Object) bool {
		key, _ := keyOf(field, entry)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}

// eachKeyedList visits each list of from whose entries may repeat, with its place in target.
func eachKeyedList(target, from sdk.Object, visit func(parent sdk.Object, field string, list []sdk.Object)) {
	if target == nil {
		return
	}
	for field := range from {
		list := from.Objects(field)
		if len(list) == 0 {
			eachKeyedList(target.Object(field), from.Object(field), visit)
		} else if _, mayRepeat := keyOf(field, list[0]); mayRepeat {
			visit(target, field, list)
		} else {
			for _, entry := range list {
				for _, other := range target.Objects(field) {
					if name := entry.String("name"); name != "" && name == other.String("name") {
						eachKeyedList(other, entry, visit)
					}
				}
			}
		}
	}
}
