// Package membership is a node's life cycle in a cluster, for every engine that can have several nodes:
// founding, joining, rolling back a join, leaving, removing a member, resetting and restoring.
//
// [Lifecycle] decides what happens and in which order. An [Engine] says what the node has stored, and does the
// steps that depend on its own files. Every step can be repeated, and the next one is always worked out from the
// disk and the cluster, so a power cut may come anywhere.
package membership

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/clustercmd"
	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// ComponentName is the name of [Lifecycle.Component].
const ComponentName = "cluster-membership"

// Engine is the part of the life cycle that differs between Kubernetes distributions.
type Engine interface {
	// State reads what the node has stored. Beside an error it returns as much as is known.
	State(ctx context.Context, host *sdk.Host) (State, error)
	// Plan returns the next step of a node whose config does not contradict its disk.
	// For a node that has no cluster, it leads to [Lifecycle.PlanFoundOrJoin].
	Plan(ctx context.Context, host *sdk.Host) (plan.Step, error)
	// LocalEtcd returns a client of this node's own member, with an empty list. It makes no request.
	LocalEtcd(ctx context.Context, host *sdk.Host) (Quorum, error)
	// InvitationKeys returns the authorities for a new node, and the CA that its drop-in is to trust.
	InvitationKeys(ctx context.Context, host *sdk.Host) (keys bootstrap.Authorities, ca string, err error)
	// StartLeaving stores that the node is to leave. From then on a component must follow [Lifecycle.PlanLeave].
	StartLeaving(ctx context.Context, host *sdk.Host) error
	// StageRestore checks a snapshot and unpacks it in [nodestate.Changer.StagedDir].
	// Given nil, it prepares that folder for the node's own database.
	StageRestore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error
}

// State is what the life cycle needs to know of an engine's files.
type State struct {
	Kind Kind
	// KindErr says why Kind is only a guess. It stops the boot and leaving, but not a Guard or a reset,
	// which are needed when a disk has failed.
	KindErr error
	// Peers are the other etcd members. A node that has any never founds a cluster.
	Peers []netip.Addr
	// Keys, if set, are the authorities with which the node signs in to its cluster's API.
	Keys bootstrap.Authorities
	// OtherCluster means that the drop-in is for a different cluster than the disk belongs to.
	OtherCluster bool
	// LeavesFirst sends the node straight to [Engine.Plan], to finish leaving whatever its config says.
	LeavesFirst bool
}

// Kind is the part that a node has had in a cluster, going by its disk.
type Kind string

// A Server is a control plane or a witness.
const (
	Blank  Kind = ""
	Worker Kind = "worker"
	Server Kind = "control plane"
)

// Lifecycle takes one node through the life cycle. It implements [clustercmd.Cluster] and [clustercmd.Founder].
// All that it keeps in memory may be lost at any time.
type Lifecycle struct {
	*nodestate.Changer
	jointoken.Group
	Engine    Engine
	Board     sdk.Board
	Snapshots *snapshots.Snapshotter
	// StateFile is the engine's join state: a JSON file that has a backup copy.
	StateFile string
	// FindsPeersThroughAPI has the node ask the API for etcd's members when none of those that it knows answers.
	FindsPeersThroughAPI bool

	founding founding
}

// Component settles which cluster the node belongs to, before any of its files are made.
// It has the subcommands of cluster, which is the Lifecycle or a type that adds to it.
func (l *Lifecycle) Component(cluster clustercmd.Cluster) sdk.Component {
	component := l.First(l.nextStep).Component(ComponentName, sdk.Identity)
	component.Commands = clustercmd.Commands(cluster)
	return component
}

const leaveOrReset = `put the config back and run "keelson cluster leave", or erase it with "keelson reset"`

func (l *Lifecycle) nextStep(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	s, err := l.Engine.State(ctx, host)
	if err := errors.Join(err, s.KindErr); err != nil {
		return plan.Step{}, err
	}
	switch role := l.Board.Node.Role; {
	case store.OneCopyDamaged(host, l.StateFile):
		// An update rewrites both copies, and cannot undo another component's.
		repair := func() error { return store.UpdateWithBackup(ctx, host, l.StateFile, func(*json.RawMessage) {}) }
		return plan.Fix(repair, "%s or its backup copy is damaged", l.StateFile), nil
	case s.LeavesFirst:
	case s.Kind == Worker && role != sdk.Worker, s.Kind == Server && role == sdk.Worker && !s.OtherCluster:
		return plan.Refuse("node.role is %s, but the disk contains a %s's state: %s", role, s.Kind, leaveOrReset), nil
	case s.OtherCluster && (s.Kind == Worker || len(s.Peers) > 0):
		return plan.Refuse("the drop-in is for another cluster than the one that this node shares with others: %s",
			leaveOrReset), nil
	case s.OtherCluster && s.Kind == Server:
		return l.planSwitchCluster(ctx, host)
	case s.Kind == Blank:
		if awaited, err := recovery.Awaited(ctx, host); (awaited != "" || err != nil) && l.isBlank(ctx, host) {
			return plan.Report(sdk.Waiting("%s", awaited)), err
		}
	}
	return l.Engine.Plan(ctx, host)
}

// Remote returns a client of the cluster's API, which also asks at these addresses.
// It signs its own way in if the node or its drop-in has the cluster's keys, and else shows the token.
func (l *Lifecycle) Remote(ctx context.Context, host *sdk.Host, peers []netip.Addr) (*Remote, error) {
	s, _ := l.Engine.State(ctx, host) // the component reports a damaged one
	if len(s.Keys) == 0 {
		s.Keys = l.Site.Authorities
	}
	return NewRemote(l.Site, s.Keys, l.Board.Cluster.Endpoint, peers)
}
