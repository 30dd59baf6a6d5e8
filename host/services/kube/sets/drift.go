package sets

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// objectState is how an object in the cluster compares with its item.
type objectState int

const (
	intact objectState = iota
	// unapplied has never been applied as it is desired now.
	unapplied
	deleted
	// expired is a Job that its time to live has removed.
	expired
	deleting
	// interrupted is a Pod that its node has stopped permanently.
	interrupted
	// modified has had a field of ours changed or removed by someone else.
	modified
)

func (p *plan) stateOf(it *item, live sdk.Object) objectState {
	e := p.inventory.get(it.id())
	// A create-only object stays applied, whatever is desired later.
	applied := e.Fields != "" && !e.Kept && (e.Digest == "" || e.Digest == it.digest || it.annotated(sdk.CreateOnly))
	sameContent := live.String("metadata", "annotations", digestAnnotation) == it.digest
	switch {
	case live == nil && applied && it.expires() && !p.recall(p.Name, it).incomplete:
		return expired
	case live == nil && applied:
		return deleted
	case ready.Deleting(live):
		return deleting
	case ready.Interrupted(live) && managed(live):
		return interrupted
	case !applied:
		return unapplied
	case it.annotated(sdk.CreateOnly):
		return intact
	case e.Fields != fieldsDigest(live, p.Manager):
		return modified
	case sameContent:
		return intact
	case e.Digest == "" && !p.recall(p.Name, it).applied:
		return unapplied // a Secret that is desired differently now
	}
	return modified // by another set that has the same manager
}

// needsRestart reports whether a bare Pod has started with other settings than it has now.
func needsRestart(it *item, live sdk.Object) bool {
	digest := func(pod sdk.Object) string { return pod.String("metadata", "annotations", manifest.RestartAnnotation) }
	return kindOf(it.ref) == "/Pod" && managed(live) && !it.annotated(sdk.CreateOnly) &&
		live.String("status", "phase") != "Succeeded" && digest(live) != digest(it.object)
}

// incomplete reports whether a Job that vanishes next has not done its work. With a
// brief time to live, it may finish and expire between two looks.
func incomplete(job sdk.Object) bool {
	const briefSeconds = 30
	return ready.JobFailed(job) ||
		(job.Condition("Complete").String("status") != "True" && job.Int("spec", "ttlSecondsAfterFinished") >= briefSeconds)
}

func ownFields(live sdk.Object, manager string) sdk.Object {
	for _, owner := range live.Objects("metadata", "managedFields") {
		if owner.String("manager") == manager && owner.String("operation") == "Apply" && owner.String("subresource") == "" {
			return owner.Object("fieldsV1")
		}
	}
	return nil
}

// fieldsDigest changes exactly when a field of ours is changed or removed by
// someone else, because the API then takes it off our list. Values cannot be
// compared: the API fills in defaults, and webhooks rewrite them.
func fieldsDigest(live sdk.Object, manager string) string {
	digest, _ := digestOf(ownFields(live, manager)) // it came from JSON
	return digest[:digestLength/2]
}

// describeChange says who changed what, in words that follow the object's name.
func (p *plan) describeChange(ctx context.Context, it *item, live sdk.Object) string {
	if live.String("metadata", "annotations", digestAnnotation) != it.digest {
		if others, err := p.readOtherSets(ctx); err == nil && others[it.id()].name != "" {
			return "was changed by component " + others[it.id()].name + ", which defines it differently"
		}
	}
	_, err := p.conn.Apply(ctx, it.object, api.Write{Manager: p.Manager, DryRun: true, Unforced: true})
	if owned, ok := errors.AsType[*api.OwnedError](err); ok {
		return fmt.Sprintf("had %s changed by %s", owned.Field, owned.Manager)
	}
	// The API does not record who removes a field.
	return "had a field removed or changed by someone else"
}
