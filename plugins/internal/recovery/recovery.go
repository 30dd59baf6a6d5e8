// Package recovery is what the backup plugin, the engine and the node plugin tell each other, so that a blank device
// becomes the node that a backup is of.
//
// The engine says whether the node is [Blank]. [Search] then finds the backup, and names the node. [Restore] brings
// back the folders, and offers the cluster's snapshot. The engine restores that where it would have founded a cluster.
package recovery

import (
	"context"
	"errors"
	"strconv"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Plugin is the name of the backup plugin.
const Plugin = "backup"

// Blank is a component of an engine that can restore a snapshot. Its [OutputBlank] is "true" or "false".
const (
	Blank       = "cluster-blank"
	OutputBlank = "blank"
)

// Search is the component that looks for a backup. Its outputs last until the node has a cluster.
const (
	Search = "backup-search"
	// OutputName is the name of the node that the backup is of.
	OutputName = "name"
	// OutputTime is when it was made, as RFC 3339.
	OutputTime = "time"
)

// Restore is the component that publishes an [Offer].
const Restore = "backup-restore"

const (
	outputUndecided = "undecided"
	outputSnapshot  = "snapshot"
	outputMembers   = "members"
)

// Offer is what a blank node has in place of a new cluster. The zero value is nothing.
type Offer struct {
	// Undecided means that the repository has not been asked, as the node was not blank a moment ago.
	Undecided bool
	// Snapshot is the device path of one that is not encrypted.
	Snapshot string
	// Members counts the control planes and witnesses that its cluster had.
	Members int
}

// Ready is the status of [Restore] that publishes the offer.
func (o Offer) Ready() sdk.Status {
	return sdk.Ready().WithOutput(outputUndecided, strconv.FormatBool(o.Undecided)).
		WithOutput(outputSnapshot, o.Snapshot).WithOutput(outputMembers, strconv.Itoa(o.Members))
}

// Offered returns what [Restore] has published.
func Offered(ctx context.Context, host *sdk.Host) (Offer, error) {
	undecided, err := host.Facts.Output(ctx, Restore, outputUndecided)
	if err != nil {
		return Offer{}, sdk.IgnoreNotFound(err)
	}
	snapshot, snapshotErr := host.Facts.Output(ctx, Restore, outputSnapshot)
	members, membersErr := host.Facts.Output(ctx, Restore, outputMembers)
	count, countErr := strconv.Atoi(members)
	return Offer{undecided == "true", snapshot, count}, errors.Join(snapshotErr, membersErr, countErr)
}

// Awaited returns what a blank node has to wait for before it may start without its backup, or "". The order of the
// components does not see to that: it lapses if the plugin is excluded, and in time if the plugin is best-effort.
func Awaited(ctx context.Context, host *sdk.Host) (string, error) {
	undecided, err := host.Facts.Output(ctx, Restore, outputUndecided)
	if undecided == "false" || sdk.IgnoreNotFound(err) != nil {
		return "", err
	}
	for _, name := range []string{wellknown.PluginNode(Plugin), Restore} {
		switch fault, err := host.Facts.Output(ctx, wellknown.Faults, name); {
		case errors.Is(err, sdk.ErrNotFound):
		case fault != "":
			return "the backup plugin to work or to be turned off, as this blank device may have a backup: " + fault, nil
		default:
			return "the search for a backup of this node", err
		}
	}
	return "", nil
}

// Name returns the name of the node that this device is replacing, or "".
func Name(ctx context.Context, host *sdk.Host) (string, error) {
	name, err := host.Facts.Output(ctx, Search, OutputName)
	return name, sdk.IgnoreNotFound(err)
}

// Time returns when the backup that is being restored was made, or the zero time.
func Time(ctx context.Context, host *sdk.Host) (time.Time, error) {
	text, err := host.Facts.Output(ctx, Search, OutputTime)
	if err != nil {
		return time.Time{}, sdk.IgnoreNotFound(err)
	}
	return time.Parse(time.RFC3339, text)
}
