package kube

import (
	"context"

	"keelson.dev/keelson/host/kube/sets"
	"keelson.dev/keelson/host/kube/watch"
	"keelson.dev/keelson/sdk"
)

type (
	// Set is the objects of one component. Calls for one set must not overlap.
	Set = sets.Set
	// Change is what applying a set would do to one object.
	Change = sets.Change
)

// ApplySet makes the cluster hold the set, and prunes what has left it. It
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

// DiffSet says what ApplySet would change, and changes nothing.
func (c *Client) DiffSet(ctx context.Context, set Set) ([]Change, error) {
	return connected(ctx, c, func(hub *watch.Hub) ([]Change, error) { return c.sets.Diff(ctx, hub, set) })
}
