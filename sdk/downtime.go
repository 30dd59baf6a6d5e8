package sdk

import (
	"context"
	"time"
)

// Annotations that change how a node is emptied.
const (
	// StaysOnNode on a pod has a drain neither evict it nor wait for it.
	StaysOnNode = "keelson.dev/stays-on-node"
	// HoldsData on a witness's Node says that data is still being moved off it.
	// The tie-breaker leaves it uncordoned until then.
	HoldsData = "keelson.dev/holds-data"
)

// Downtime takes this node out of service on purpose.
type Downtime interface {
	// Ask says why the outage could not begin now, and changes nothing. It asks
	// every Guard, the caller's own included.
	Ask(ctx context.Context, outage Outage) error
	// Drain takes the cluster's lock, asks every Guard, cordons the node and
	// evicts its pods. If it fails it undoes the lock and the cordon. After the
	// action [Drain] they stay until Uncordon; after any other, until the node
	// is ready in its next boot.
	Drain(ctx context.Context, outage Outage) error
	// Reboot is "keelson reboot": it drains, unless Drain has just done so,
	// calls every component's Stop, and reboots. The action is not [Drain].
	Reboot(ctx context.Context, outage Outage) error
	// Abandon undoes the Drain for a reboot that will not happen after all. An
	// operator's own drain or cordon stays.
	Abandon(ctx context.Context) error
	// Uncordon puts the node back in service and releases the lock.
	Uncordon(ctx context.Context) error
}

// Outage is a request to take this node out of service.
type Outage struct {
	// Action is [Drain], [Reboot] or [Upgrade].
	Action Action
	// Reason is shown to whoever finds the lock taken.
	Reason string
	// AllowStop lets workloads that cannot move be stopped.
	AllowStop bool
	// Force overrules Guards, the lock and disruption budgets.
	Force bool
	// Timeout bounds the wait for pods to go. Zero takes the host's default.
	Timeout time.Duration
}
