package kube

import (
	"context"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/sets"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

type (
	// Stamp says which definition of a component a set is.
	Stamp = sets.Stamp
	// Record is what the cluster says of a set.
	Record = sets.Record
)

// Record reads a set's record, as a node in this role may.
func (c *Client) Record(ctx context.Context, set string, role sdk.Role) (Record, error) {
	return connected(ctx, c, func(hub *watch.Hub) (Record, error) { return sets.ReadRecord(ctx, hub, set, role != sdk.ControlPlane) })
}

// CheckRecord says whether the objects that a record lists are there and ready.
func (c *Client) CheckRecord(ctx context.Context, record Record) (sdk.Status, error) {
	return connected(ctx, c, func(hub *watch.Hub) (sdk.Status, error) { return c.sets.CheckRecord(ctx, hub, record) })
}

// StampSet records the stamp of a component that keeps no objects.
func (c *Client) StampSet(ctx context.Context, set Set) error {
	return c.write(ctx, func(hub *watch.Hub) error { return sets.WriteStamp(ctx, hub, set) })
}

// Resolve finds the resource of an object's kind, or says [sdk.ErrNotFound].
func (c *Client) Resolve(ctx context.Context, ref sdk.Ref) (api.Resource, error) {
	return connected(ctx, c, func(hub *watch.Hub) (api.Resource, error) { return hub.Resolve(ctx, ref.APIVersion, ref.Kind) })
}
