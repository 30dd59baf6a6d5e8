// Package engine contains what Keelson's own Kubernetes engines share: founding and joining
// a cluster, snapshots, resets, and the subcommands of "keelson cluster".
package engine

import (
	"context"
	"io"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// Cluster is what an engine does for "keelson cluster" and "keelson reset". An
// error is a refusal that says why. Leave, Restore and Reset return once their
// work is on record; the engine's components finish it, and may reboot the node.
type Cluster interface {
	Members(ctx context.Context, host *sdk.Host) ([]Member, error)
	// Invite returns a drop-in that the cluster accepts until it expires.
	Invite(ctx context.Context, host *sdk.Host, role sdk.Role, expires time.Time) (bootstrap.DropIn, error)
	// Tokens lists the tokens that the cluster accepts.
	Tokens(ctx context.Context, host *sdk.Host) ([]Invitation, error)
	// Revoke stops a token from being accepted.
	Revoke(ctx context.Context, host *sdk.Host, id string) error
	// Snapshot saves and verifies the cluster's state, and returns the device path.
	Snapshot(ctx context.Context, host *sdk.Host) (string, error)
	// Restore makes this node the only member of a cluster that has a
	// snapshot's state or, given nil, the state that the node holds.
	Restore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error
	Leave(ctx context.Context, host *sdk.Host) error
	RemoveMember(ctx context.Context, host *sdk.Host, name string) error
	// Reset erases the node's part in its cluster.
	Reset(ctx context.Context, host *sdk.Host, options ResetOptions) error
}

// Member is a node that is registered, or in the datastore's list, or both.
type Member struct {
	Name string   `json:"name"`
	Role sdk.Role `json:"role"`
	// Node is "ready", "not ready", or empty if it is not registered or the API is down.
	Node string `json:"node"`
	// Datastore is "leader", "voter", "learner", "unreachable", "sqlite", or empty if it holds no data.
	Datastore string `json:"datastore"`
	// Address is the datastore's.
	Address string `json:"address"`
}

// Invitation is a token, without its secret.
type Invitation struct {
	ID, Purpose string
	// Expires is empty for never.
	Expires string
}

// ResetOptions says how far a reset goes.
type ResetOptions struct {
	// Factory also erases all else that the device has stored: see [sdk.DeviceData].
	Factory bool
	// Force goes ahead though the node's peers do not show that they can do without it.
	Force bool
}
