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
	roleLabel = "keelson.dev/role"
	// managedAnnotation lists what Keelson has set, to remove what leaves the
	// config and nothing else. It changes in the same write as they do.
	managedAnnotation = "keelson.dev/managed"
	// conflictRetries outlasts the burst of writes to a Node that has just registered.
	conflictRetries = 8
)

// marks is what goes on a Node. Other plugins may contribute it to "node-metadata".
type marks struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Taints      []sdk.Taint       `json:"taints"`
}

// managed names marks without their values.
type managed struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`
}

type metadata struct{ board sdk.NodeConfig }

func (m metadata) component() sdk.Component {
	return sdk.Component{Name: metadataName, Needs: []string{registrationName}, Apply: m.apply, Check: m.check}
}

func (m metadata) wanted(ctx context.Context, host *sdk.Host) (marks, error) {
	contributed, err := sdk.Contributed[marks](ctx, host, metadataName)
	all := marks{Labels: map[string]string{}, Annotations: map[string]string{}}
	for _, layer := range []marks{contributed, {m.board.Labels, m.board.Annotations, m.board.Taints}} {
		maps.Copy(all.Labels, layer.Labels)
		maps.Copy(all.Annotations, layer.Annotations)
		for _, taint := range layer.Taints {
			all.Taints = slices.DeleteFunc(all.Taints, func(t sdk.Taint) bool { return t.ID() == taint.ID() })
			all.Taints = append(all.Taints, taint)
		}
	}
	all.Labels[roleLabel] = string(m.board.Role)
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

func (m marks) putOnNode(ctx context.Context, host *sdk.Host) error {
	node, _, err := ownNode(ctx, host)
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
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = host.Kube.Patch(ctx, node.Ref(), sdk.Patch{Type: sdk.MergePatch, Body: body})
	}
	return err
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
