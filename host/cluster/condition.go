package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// messageGap spares the datastore, and so the flash, most steps of a boot.
const messageGap = 10 * time.Second

// Health is what a node tells the cluster of itself.
type Health struct {
	Ready bool
	// Failing means that a required component has failed, and is not merely slow.
	Failing bool
	// AsBefore is as in [socket.Device].
	AsBefore bool
	Summary  string
	// Annotations with an empty value are taken away.
	Annotations map[string]string
}

func (h Health) condition() sdk.Object {
	status, reason := "False", "Waiting"
	switch {
	case h.Ready:
		status, reason = "True", "Ready"
	case h.AsBefore:
		reason = socket.AsBeforeReason
	case h.Failing:
		reason = "Failing"
	}
	return sdk.Object{"type": socket.ReadyCondition, "status": status, "reason": reason, "message": h.Summary}
}

// healthOn reads back what is needed of another release's Health.
func healthOn(node sdk.Object) Health {
	c := node.Condition(socket.ReadyCondition)
	release := node.String("metadata", "annotations", socket.ReleaseAnnotation)
	return Health{
		Ready: c.String("status") == "True", Failing: c.String("reason") == "Failing", Summary: c.String("message"),
		Annotations: map[string]string{socket.ReleaseAnnotation: release},
	}
}

// herald keeps this node's Health on its Node. It has no heartbeat, so it
// writes nothing while nothing changes.
type herald struct {
	*Coordinator
	written time.Time
}

func (h *herald) step(ctx context.Context) (again time.Duration, err error) {
	self := h.current(ctx).self.Name
	if self == "" {
		return 0, nil
	}
	node, err := h.api.Get(ctx, sdk.NodeRef(self))
	if errors.Is(err, sdk.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	health := h.Health(ctx, healthOn(node))
	found, wanted, changes := node.Condition(socket.ReadyCondition), health.condition(), annotationChanges(node, health.Annotations)
	if len(changes) == 0 && found.String("status") == wanted.String("status") {
		if found.String("reason") == wanted.String("reason") && found.String("message") == wanted.String("message") {
			return 0, nil
		}
		if early := messageGap - time.Since(h.written); early > 0 {
			return early, nil
		}
	}
	now, since := time.Now().UTC().Format(time.RFC3339), ""
	if found.String("status") == wanted.String("status") {
		since = found.String("lastTransitionTime")
	}
	wanted["lastHeartbeatTime"], wanted["lastTransitionTime"] = now, cmp.Or(since, now)
	changes.Set([]sdk.Object{wanted}, "status", "conditions")
	body, err := json.Marshal(changes)
	if err == nil {
		// A Node's status takes annotations too, and merges conditions by their type.
		_, err = h.api.Patch(ctx, node.Ref(), sdk.Patch{Type: sdk.StrategicPatch, Subresource: "status", Body: body})
	}
	if err == nil {
		h.written = time.Now()
	}
	return 0, err
}

func annotationChanges(node sdk.Object, wanted map[string]string) sdk.Object {
	changes := sdk.Object{}
	for key, value := range wanted {
		switch {
		case node.String("metadata", "annotations", key) == value:
		case value == "":
			changes.Set(nil, "metadata", "annotations", key)
		default:
			changes.Set(value, "metadata", "annotations", key)
		}
	}
	return changes
}
