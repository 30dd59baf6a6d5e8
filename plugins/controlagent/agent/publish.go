package agent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/controlagent/internal/kubeapi"
	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

// publish writes the status, if this node has news or the agent's conclusion has
// changed. It never writes merely because another agent put it differently: during
// an upgrade they are of two releases, and would overwrite each other for ever.
func (a *Agent) publish(ctx context.Context, r *osupgrade.Rollout, acted bool) error {
	status, noted := r.Summarise(time.Now()), a.notes[r.UID]
	news := acted && a.own(status) != a.own(r.Status)
	if !same(status, r.Status) && (news || !same(status, noted.computed)) {
		err := a.api.ReplaceStatus(ctx, upgradesPath+"/"+r.Name, r.ResourceVersion, status)
		if errors.Is(err, kubeapi.ErrConflict) {
			return nil // the watch is about to bring the change
		} else if err != nil {
			return err
		}
		for _, e := range a.events(r.Status, status) {
			a.emit(ctx, r, e)
		}
	}
	noted.computed = status
	return nil
}

func same(a, b osupgrade.Status) bool { return reflect.DeepEqual(a, b) }

func (a *Agent) own(status osupgrade.Status) osupgrade.Entry {
	if i := slices.IndexFunc(status.Nodes, func(e osupgrade.Entry) bool { return e.Name == a.Node }); i >= 0 {
		return status.Nodes[i]
	}
	return osupgrade.Entry{}
}

type event struct {
	reason, message string
	warning         bool
}

// events tells of a new phase of this node's, and of the rollout's pause or end.
func (a *Agent) events(before, after osupgrade.Status) []event {
	var events []event
	own, quiet := a.own(after), []osupgrade.Phase{"", osupgrade.Pending, osupgrade.Skipped}
	if own.Phase != a.own(before).Phase && !slices.Contains(quiet, own.Phase) {
		events = append(events, event{
			reason:  "Node" + string(own.Phase),
			message: eventMessage("node "+a.Node+", release "+after.Version, own.Phase, own.Reason),
			warning: upgrade.Phase(own.Phase).Failed() || own.Phase == osupgrade.Held || own.Phase == osupgrade.Stuck,
		})
	}
	stopped := []osupgrade.Phase{osupgrade.Paused, osupgrade.Failed, osupgrade.Succeeded}
	if after.Phase != before.Phase && slices.Contains(stopped, after.Phase) {
		events = append(events, event{
			reason:  string(after.Phase),
			message: eventMessage("release "+after.Version, after.Phase, after.Reason),
			warning: after.Phase == osupgrade.Failed,
		})
	}
	return events
}

func eventMessage(subject string, phase osupgrade.Phase, reason string) string {
	if reason == "" {
		return fmt.Sprintf("%s: %s", subject, phase)
	}
	return fmt.Sprintf("%s: %s: %s", subject, phase, reason)
}

// emit emits an Event once, however often a blocked node asks again. The
// status has the same facts, so one that is lost is only logged.
func (a *Agent) emit(ctx context.Context, r *osupgrade.Rollout, e event) {
	emitted := a.notes[r.UID].emitted
	if emitted[e] {
		return
	}
	emitted[e] = true
	a.Log.Info(e.message, "osupgrade", r.Name)
	eventType, now := "Normal", time.Now().UTC().Format(time.RFC3339)
	if e.warning {
		eventType = "Warning"
	}
	err := a.api.Create(ctx, "/api/v1/namespaces/default/events", sdk.Object{
		"metadata": sdk.Object{"name": fmt.Sprintf("%s.%x", r.UID, time.Now().UnixNano())},
		"involvedObject": sdk.Object{
			"apiVersion": osupgrade.APIVersion, "kind": osupgrade.Kind, "name": r.Name, "uid": r.UID,
		},
		"source": sdk.Object{"component": "keelson-agent", "host": a.Node},
		"type":   eventType, "reason": e.reason, "message": e.message,
		"count": 1, "firstTimestamp": now, "lastTimestamp": now,
	})
	if err != nil {
		a.Log.Warn("cannot emit an Event", "cause", err)
	}
}
