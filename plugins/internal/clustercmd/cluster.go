// Package clustercmd is the command line of "keelson cluster" and "keelson reset". A [Cluster] does the work.
package clustercmd

import (
	"context"
	"io"
	"time"

	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// Cluster is what an engine does for "keelson cluster" and "keelson reset". An
// error is a refusal that says why. Leave, Restore and Reset return once their
// work is written down; the engine's components finish it, and may reboot the node.
type Cluster interface {
	Members(ctx context.Context, host *sdk.Host) ([]Member, error)
	// Invite returns a drop-in that the cluster accepts until it expires.
	Invite(ctx context.Context, host *sdk.Host, role sdk.Role, expires time.Time) (bootstrap.DropIn, error)
	// Tokens lists the tokens that the cluster accepts.
	Tokens(ctx context.Context, host *sdk.Host) ([]jointoken.Invitation, error)
	// Revoke stops a token from being accepted.
	Revoke(ctx context.Context, host *sdk.Host, id string) error
	// Snapshot saves and verifies the cluster's state, and returns the device path.
	Snapshot(ctx context.Context, host *sdk.Host) (string, error)
	// Restore makes this node the only member of a cluster that has a
	// snapshot's state or, given nil, the state that the node has.
	Restore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error
	Leave(ctx context.Context, host *sdk.Host) error
	RemoveMember(ctx context.Context, host *sdk.Host, name string) error
	// Reset erases the node's part in its cluster.
	Reset(ctx context.Context, host *sdk.Host, options nodestate.ResetOptions) error
}

// Member is a node that is registered, or in the datastore's list, or both.
type Member struct {
	Name string   `json:"name"`
	Role sdk.Role `json:"role"`
	// Node is "ready", "not ready", or empty if it is not registered or the API is down.
	Node string `json:"node"`
	// Datastore is "leader", "voter", "learner", "unreachable", "sqlite", or empty if it has no data.
	Datastore string `json:"datastore"`
	// Address is the datastore's.
	Address string `json:"address"`
}

// Founder is a [Cluster] that has "keelson cluster found".
type Founder interface {
	// FoundAnyway has a founder that waits for its site's other nodes go ahead without them.
	FoundAnyway() error
}

// Exporter is a [Cluster] that has "keelson cluster snapshot --plain".
type Exporter interface {
	// Export writes a snapshot that is not encrypted, and keeps no copy.
	Export(ctx context.Context, host *sdk.Host, to io.Writer) error
}

// Rotator is a [Cluster] that can replace its authorities.
type Rotator interface {
	// RotateCA starts a rotation, and names the nodes that get the new keys. If one
	// is under way, it goes on with the nodes that are registered now.
	RotateCA(ctx context.Context, host *sdk.Host) (nodes []string, err error)
	// RequireNoRotation refuses while one is under way.
	RequireNoRotation(ctx context.Context, host *sdk.Host) error
}

// RegisteredMembers lists the Nodes.
func RegisteredMembers(ctx context.Context, host *sdk.Host) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	nodes, err := host.Facts.Cluster(ctx)
	var members []Member
	for _, node := range nodes {
		members = append(members, Member{Name: node.Name, Role: node.Role, Node: "not ready"})
		if node.Ready {
			members[len(members)-1].Node = "ready"
		}
	}
	return members, err
}
