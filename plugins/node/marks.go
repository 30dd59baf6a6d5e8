package node

import (
	"encoding/json"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
)

// patch returns the merge patch that gives a Node these marks: empty if it has them.
func (m marks) patch(node sdk.Object) sdk.Object {
	var before managed
	_ = json.Unmarshal([]byte(node.String("metadata", "annotations", managedAnnotation)), &before) // unreadable means nothing is ours

	now := managed{Labels: slices.Sorted(maps.Keys(m.Labels)), Annotations: slices.Sorted(maps.Keys(m.Annotations))}
	for _, taint := range m.Taints {
		now.Taints = append(now.Taints, taint.ID())
	}
	record, _ := json.Marshal(now) // lists of strings always marshal
	annotations := map[string]string{}
	maps.Copy(annotations, m.Annotations)
	annotations[managedAnnotation] = string(record)

	patch := sdk.Object{}
	patchEntries(patch, node, "labels", m.Labels, before.Labels)
	patchEntries(patch, node, "annotations", annotations, before.Annotations)
	if taints, changed := m.taintsFor(node, before.Taints); changed {
		patch.Set(taints, "spec", "taints")
	}
	return patch
}

func patchEntries(patch, node sdk.Object, field string, wanted map[string]string, setBefore []string) {
	found := node.Object("metadata", field)
	for _, key := range setBefore {
		if _, stays := wanted[key]; !stays && found[key] != nil {
			patch.Set(nil, "metadata", field, key)
		}
	}
	for key, value := range wanted {
		if found[key] != value {
			patch.Set(value, "metadata", field, key)
		}
	}
}

// taintsFor leaves others' taints exactly as they are, with their timestamps.
func (m marks) taintsFor(node sdk.Object, setBefore []string) (taints []any, changed bool) {
	missing := slices.Clone(m.Taints)
	for _, entry := range node.Objects("spec", "taints") {
		found := sdk.Taint{Key: entry.String("key"), Value: entry.String("value"), Effect: entry.String("effect")}
		replaced := slices.ContainsFunc(m.Taints, func(t sdk.Taint) bool { return t.ID() == found.ID() })
		if i := slices.Index(missing, found); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else if replaced || slices.Contains(setBefore, found.ID()) {
			changed = true
			continue
		}
		taints = append(taints, entry)
	}
	for _, taint := range missing {
		taints, changed = append(taints, taint), true
	}
	return taints, changed
}
