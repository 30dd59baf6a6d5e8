package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// lockPrefix begins the annotation with which a Node claims a [Lock].
const lockPrefix = "turn.keelson.dev/"

// Lock names work that stalls a control plane. All locks exclude each other, so a site does one such piece at a time.
// A node claims it and then looks again, so of two that claim at once, at least one sees the other.
// A claim is on the Node, so it outlasts a reboot, and ends if the Node is deleted.
type Lock string

// Acquire leads up to the work's step. peers names the control planes and witnesses, and may include this node.
// While another claim is in the way, it is ready with a warning.
func (l Lock) Acquire(ctx context.Context, host *sdk.Host, peers []string, work Step) (Step, error) {
	self, claimed, err := l.read(ctx, host)
	if err != nil || !slices.ContainsFunc(peers, func(name string) bool { return name != self }) {
		return work, err
	}
	for _, name := range slices.Sorted(slices.Values(peers)) {
		node, err := host.Kube.Get(ctx, sdk.NodeRef(name))
		if sdk.IgnoreNotFound(err) != nil {
			return Step{}, err
		}
		for _, key := range slices.Sorted(maps.Keys(node.Object("metadata", "annotations"))) {
			other, isClaim := strings.CutPrefix(key, lockPrefix)
			switch {
			case !isClaim, name == self && Lock(other) == l:
			case claimed && (name < self || (name == self && Lock(other) < l)):
				return l.write(ctx, host, self, "", "node "+name+" comes first"), nil
			default:
				return Report(sdk.Ready().WithWarning("%s waits for %s to finish on node %s", l, other, name)), nil
			}
		}
	}
	if !claimed {
		return l.write(ctx, host, self, "true", "the lock is free"), nil
	}
	return work, nil
}

// Release gives up the lock, if the node has claimed it, and then leads to the next step.
func (l Lock) Release(ctx context.Context, host *sdk.Host, next Step) (Step, error) {
	self, claimed, err := l.read(ctx, host)
	if claimed {
		return l.write(ctx, host, self, "", "this node no longer needs the lock"), nil
	}
	return next, err
}

// Claimed says whether this node has claimed the lock.
func (l Lock) Claimed(ctx context.Context, host *sdk.Host) (bool, error) {
	_, claimed, err := l.read(ctx, host)
	return claimed, err
}

func (l Lock) read(ctx context.Context, host *sdk.Host) (self string, claimed bool, err error) {
	facts, err := host.Facts.Node(ctx)
	if err != nil {
		return "", false, err
	}
	node, err := host.Kube.Get(ctx, sdk.NodeRef(facts.Name))
	return facts.Name, node.Get("metadata", "annotations", lockPrefix+string(l)) != nil, sdk.IgnoreNotFound(err)
}

func (l Lock) write(ctx context.Context, host *sdk.Host, node, value, because string) Step {
	return Fix(func() error { return kubeobject.Annotate(ctx, host, node, lockPrefix+string(l), value) }, "%s", because)
}
