package engine

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// turnPrefix begins the annotation with which a Node claims a [Turn].
const turnPrefix = "turn.keelson.dev/"

// Turn names work that stalls a control plane, so that a site does only one such piece at a time.
// A node claims it and then looks again, so of two that claim at once, at least one sees the other.
type Turn string

// Take leads up to the work's step. peers names the control planes and witnesses, and may include this node.
func (t Turn) Take(ctx context.Context, host *sdk.Host, peers []string, work Step) (Step, error) {
	self, claimed, err := t.claimed(ctx, host)
	if err != nil || !slices.ContainsFunc(peers, func(name string) bool { return name != self }) {
		return work, err
	}
	for _, name := range slices.Sorted(slices.Values(peers)) {
		node, err := host.Kube.Get(ctx, sdk.NodeRef(name))
		if sdk.IgnoreNotFound(err) != nil {
			return Step{}, err
		}
		for _, key := range slices.Sorted(maps.Keys(node.Object("metadata", "annotations"))) {
			other, isClaim := strings.CutPrefix(key, turnPrefix)
			switch {
			case !isClaim, name == self && Turn(other) == t:
			case claimed && (name < self || (name == self && Turn(other) < t)):
				return t.mark(ctx, host, self, nil, "node "+name+" comes first"), nil
			default:
				return Step{Status: sdk.Ready().WithWarning("%s waits for its turn, after %s on node %s", t, other, name)}, nil
			}
		}
	}
	if !claimed {
		return t.mark(ctx, host, self, "true", "it is this node's turn"), nil
	}
	return work, nil
}

// End gives up the turn, if the node has claimed it, and then leads to the next step.
func (t Turn) End(ctx context.Context, host *sdk.Host, next Step) (Step, error) {
	self, claimed, err := t.claimed(ctx, host)
	if claimed {
		return t.mark(ctx, host, self, nil, "this node's turn is over"), nil
	}
	return next, err
}

func (t Turn) claimed(ctx context.Context, host *sdk.Host) (self string, claimed bool, err error) {
	facts, err := host.Facts.Node(ctx)
	if err != nil {
		return "", false, err
	}
	node, err := host.Kube.Get(ctx, sdk.NodeRef(facts.Name))
	return facts.Name, node.Get("metadata", "annotations", turnPrefix+string(t)) != nil, sdk.IgnoreNotFound(err)
}

func (t Turn) mark(ctx context.Context, host *sdk.Host, node string, value any, because string) Step {
	return Mend(func() error {
		body, err := json.Marshal(sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{turnPrefix + string(t): value}}})
		if err == nil {
			_, err = host.Kube.Patch(ctx, sdk.NodeRef(node), sdk.Patch{Type: sdk.MergePatch, Body: body})
		}
		return err
	}, "%s", because)
}
