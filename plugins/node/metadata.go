package node

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
)

const (
	// managedAnnotation lists what Keelson has set, to remove what leaves the
	// config and nothing else. It changes in the same write as they do.
	managedAnnotation = "keelson.dev/managed"
	// conflictRetries outlasts the burst of writes to a Node that has just registered.
	conflictRetries = 8
)

// nodeMetadata is the labels, annotations and taints for a Node. Other plugins may
// contribute it to "node-metadata".
type nodeMetadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Taints      []sdk.Taint       `json:"taints"`
}

// managed is the value of [managedAnnotation]: the keys that Keelson has set.
type managed struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`
}

type metadata struct{ board sdk.NodeConfig }

func (m metadata) component() sdk.Component {
	return sdk.Component{Name: metadataName, Needs: []string{registrationName}, Apply: m.apply, Check: m.check}
}

func (m metadata) wanted(ctx context.Context, host *sdk.Host) (nodeMetadata, error) {
	contributed, err := sdk.Contributed[nodeMetadata](ctx, host, metadataName)
	all := nodeMetadata{Labels: map[string]string{}, Annotations: map[string]string{}}
	for _, layer := range []nodeMetadata{contributed, {m.board.Labels, m.board.Annotations, m.board.Taints}} {
		maps.Copy(all.Labels, layer.Labels)
		maps.Copy(all.Annotations, layer.Annotations)
		for _, taint := range layer.Taints {
			all.Taints = slices.DeleteFunc(all.Taints, func(t sdk.Taint) bool { return t.ID() == taint.ID() })
			all.Taints = append(all.Taints, taint)
		}
	}
	all.Labels[sdk.RoleLabel] = string(m.board.Role)
	return all, err
}

func (m metadata) apply(ctx context.Context, host *sdk.Host) error {
	wanted, err := m.wanted(ctx, host)
	if err != nil {
		return err
	}
	for range conflictRetries {
		if err = wanted.putOnNode(ctx, host); !errors.Is(err, sdk.ErrConflict) {
			break
		}
	}
	return err
}

func (m nodeMetadata) putOnNode(ctx context.Context, host *sdk.Host) error {
	node, err := host.OwnNode(ctx)
	if err != nil {
		return err
	}
	patch := m.patch(node)
	if len(patch) == 0 {
		return nil
	}
	if patch.Get("spec") != nil {
		// The taints are replaced as a whole, and controllers change them too.
		patch.Set(node.String("metadata", "resourceVersion"), "metadata", "resourceVersion")
	}
	return host.MergePatch(ctx, node.Ref(), patch)
}

func (m metadata) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	return checkNode(ctx, host, func(node sdk.Object, facts sdk.NodeFacts) (sdk.Status, error) {
		wanted, err := m.wanted(ctx, host)
		if err == nil && len(wanted.patch(node)) > 0 {
			return sdk.Drifted("the labels, annotations or taints of Node %s differ from the config", facts.Name), nil
		}
		return sdk.Ready(), err
	})
}

// patch returns the merge patch that puts all this on a Node. It is empty if nothing is missing.
func (m nodeMetadata) patch(node sdk.Object) sdk.Object {
	var before managed
	// If it is unreadable, nothing counts as ours.
	_ = json.Unmarshal([]byte(node.String("metadata", "annotations", managedAnnotation)), &before)

	now := managed{Labels: slices.Sorted(maps.Keys(m.Labels)), Annotations: slices.Sorted(maps.Keys(m.Annotations))}
	for _, taint := range m.Taints {
		now.Taints = append(now.Taints, taint.ID())
	}
	keys, _ := json.Marshal(now) // lists of strings always marshal
	annotations := map[string]string{}
	maps.Copy(annotations, m.Annotations)
	annotations[managedAnnotation] = string(keys)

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

// taintsFor keeps others' taints exactly as they are, with their timestamps.
func (m nodeMetadata) taintsFor(node sdk.Object, setBefore []string) (taints []any, changed bool) {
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
