package kube

import (
	"context"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/sets"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

type (
	// Set is the objects of one component. Calls for one set must not overlap.
	Set = sets.Set
	// Change is what applying a set would do to one object.
	Change = sets.Change
	// Remains is what is left of a set in the cluster.
	Remains = sets.Remains
	// Kept is an object that has left its set, and stays for its data.
	Kept = sets.Kept
	// Stamp says which definition of a component a set is.
	Stamp = sets.Stamp
	// Summary is what a set's inventory says of it.
	Summary = sets.Summary
)

// ApplySet applies the set, and prunes what is no longer in it. It
// waits for definitions and webhooks until ctx ends, and says so through
// package progress.
func (c *Client) ApplySet(ctx context.Context, set Set) error {
	return c.write(ctx, func(hub *watch.Hub) error { return c.sets.Apply(ctx, hub, set) })
}

// CheckSet says whether the set is in place and ready, or has drifted.
func (c *Client) CheckSet(ctx context.Context, set Set) (sdk.Status, error) {
	return connected(ctx, c, func(hub *watch.Hub) (sdk.Status, error) { return c.sets.Check(ctx, hub, set) })
}

// RemoveSet takes the next step in deleting the set. Call it until it is ready;
// the warnings then name what was kept.
func (c *Client) RemoveSet(ctx context.Context, set Set, deleteData bool) (sdk.Status, error) {
	return connected(ctx, c, func(hub *watch.Hub) (sdk.Status, error) { return c.sets.Remove(ctx, hub, set, deleteData) })
}

// Remains lists what is left of each set in the cluster. Gone is as in [Set].
func (c *Client) Remains(ctx context.Context, gone func(component string) bool) ([]Remains, error) {
	return connected(ctx, c, func(hub *watch.Hub) ([]Remains, error) { return c.sets.Remains(ctx, hub, gone) })
}

// DeleteKept is like RemoveSet, for only those objects that the set has kept for their data.
func (c *Client) DeleteKept(ctx context.Context, set Set) (sdk.Status, error) {
	return connected(ctx, c, func(hub *watch.Hub) (sdk.Status, error) { return c.sets.DeleteKept(ctx, hub, set) })
}

// DiffSet says what ApplySet would change, and changes nothing.
func (c *Client) DiffSet(ctx context.Context, set Set) ([]Change, error) {
	return connected(ctx, c, func(hub *watch.Hub) ([]Change, error) { return c.sets.Diff(ctx, hub, set) })
}

// Summary reads a set's inventory, as a node in this role may.
func (c *Client) Summary(ctx context.Context, set string, role sdk.Role) (Summary, error) {
	return connected(ctx, c, func(hub *watch.Hub) (Summary, error) {
		return sets.ReadSummary(ctx, hub, set, role != sdk.ControlPlane)
	})
}

// CheckSummary says whether the objects that an inventory lists are there and ready.
func (c *Client) CheckSummary(ctx context.Context, summary Summary) (sdk.Status, error) {
	return connected(ctx, c, func(hub *watch.Hub) (sdk.Status, error) { return c.sets.CheckSummary(ctx, hub, summary) })
}

// StampSet records the stamp of a component that keeps no objects.
func (c *Client) StampSet(ctx context.Context, set Set) error {
	return c.write(ctx, func(hub *watch.Hub) error { return sets.WriteStamp(ctx, hub, set) })
}

// Resolve finds the resource of an object's kind, or says [sdk.ErrNotFound].
func (c *Client) Resolve(ctx context.Context, ref sdk.Ref) (api.Resource, error) {
	return connected(ctx, c, func(hub *watch.Hub) (api.Resource, error) {
		return hub.Resolve(ctx, ref.APIVersion, ref.Kind)
	})
}
