// Package health publishes on this node's Node whether the device is ready, and which release it runs.
package health

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/upgrades/baseline"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// messageGap keeps most steps of a boot from being written to the datastore, and so to the flash.
const messageGap = 10 * time.Second

// Trials says how the device stands, and learns how it stood under the release before.
type Trials interface {
	Device(ctx context.Context) (socket.Device, error)
	Adopt(ctx context.Context, release string, verdict baseline.Verdict)
}

// Publisher keeps the Node up to date. It has no heartbeat, so it writes nothing while nothing changes.
type Publisher struct {
	feature.Env
	Kube   *kube.Client
	Trials Trials
	// NodeName is empty until the cluster can be read.
	NodeName func(context.Context) string

	written time.Time
}

// Register adds the loop that keeps the Node up to date.
func (p *Publisher) Register(registry *feature.Registry) {
	registry.Follow(p.Log.Named("cluster"), p.publish)
}

func (p *Publisher) publish(ctx context.Context) (again time.Duration, err error) {
	name, client := p.NodeName(ctx), p.Kube.For(feature.FieldManager)
	if name == "" {
		return 0, nil
	}
	node, err := client.Get(ctx, sdk.NodeRef(name))
	if err != nil {
		return 0, sdk.IgnoreNotFound(err)
	}
	found := node.Condition(socket.ReadyCondition)
	// What another release has left here is about to be overwritten.
	p.Trials.Adopt(ctx, node.String("metadata", "annotations", socket.ReleaseAnnotation), verdictOf(found))
	device, _ := p.Trials.Device(ctx) // it fails only while nothing runs, which the summary says
	wanted, image := conditionOf(device), p.OSImage()
	changes := annotationChanges(node, map[string]string{
		socket.ReleaseAnnotation: image.Version,
		socket.BoardAnnotation:   image.Board,
		socket.VersionAnnotation: release.Version(),
	})
	same := func(field string) bool { return found.String(field) == wanted.String(field) }
	if len(changes) == 0 && same("status") {
		if same("reason") && same("message") {
			return 0, nil
		}
		if early := messageGap - time.Since(p.written); early > 0 {
			return early, nil
		}
	}
	now, since := time.Now().UTC().Format(time.RFC3339), ""
	if same("status") {
		since = found.String("lastTransitionTime")
	}
	wanted["lastHeartbeatTime"], wanted["lastTransitionTime"] = now, cmp.Or(since, now)
	changes.Set([]sdk.Object{wanted}, "status", "conditions")
	body, err := json.Marshal(changes)
	if err == nil {
		// A Node's status takes annotations too, and merges conditions by their type.
		_, err = client.Patch(ctx, node.Ref(), sdk.Patch{Type: sdk.StrategicPatch, Subresource: "status", Body: body})
	}
	if err == nil {
		p.written = time.Now()
	}
	return 0, err
}

func conditionOf(device socket.Device) sdk.Object {
	status, reason := "False", "Waiting"
	switch {
	case device.Ready:
		status, reason = "True", "Ready"
	case device.AsBefore:
		reason = socket.AsBeforeReason
	case device.Failing:
		reason = "Failing"
	}
	return sdk.Object{"type": socket.ReadyCondition, "status": status, "reason": reason, "message": device.Summary}
}

// verdictOf reads a condition back. Its message begins with the component that is to blame.
func verdictOf(condition sdk.Object) baseline.Verdict {
	cause, _, _ := strings.Cut(condition.String("message"), " ")
	return baseline.Verdict{
		Ready: condition.String("status") == "True", Failing: condition.String("reason") == "Failing", Cause: cause,
	}
}

// annotationChanges removes the annotations whose wanted value is empty.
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
