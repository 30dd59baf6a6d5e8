package ready

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
)

// aggregatedRecheck paces the question whether an aggregated API answers yet,
// which no watch can tell.
const aggregatedRecheck = 2 * time.Second

func definition(crd sdk.Object) sdk.Status {
	if crd.Condition("NamesAccepted").String("status") == "False" {
		return sdk.Waiting("the names of %s to be accepted%s", crd.Ref(), because(crd.Condition("NamesAccepted")))
	}
	if !isTrue(crd, "Established") {
		return sdk.Waiting("%s to be established", crd.Ref())
	}
	return sdk.Ready()
}

func (j *Judge) apiService(ctx context.Context, service sdk.Object) (sdk.Status, error) {
	if status := hasCondition(service, "Available", "True"); !status.Ready || service.Get("spec", "service") == nil {
		return status, nil
	}
	// Available may date from the last boot.
	path := "/apis/" + service.String("spec", "group") + "/" + service.String("spec", "version")
	if _, err := j.hub.Conn().Do(ctx, sdk.Request{Path: path}); err != nil {
		return sdk.Waiting("%s to answer (%v)", service.Ref(), err).WithProgress(path).WithRecheck(aggregatedRecheck), ctx.Err()
	}
	return sdk.Ready(), nil
}

func (j *Judge) claim(ctx context.Context, claim sdk.Object) (sdk.Status, error) {
	unbound := sdk.Waiting("%s to be bound", claim.Ref())
	className := claim.String("spec", "storageClassName")
	switch phase := claim.String("status", "phase"); {
	case phase == "Bound":
		return sdk.Ready(), nil
	case phase == "Lost":
		return sdk.Waiting("%s to get back its volume %s", claim.Ref(), claim.String("spec", "volumeName")), nil
	case className == "", claim.Get("metadata", "annotations", "volume.kubernetes.io/selected-node") != nil:
		return unbound, nil
	}
	class, err := j.find(ctx, sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: className})
	switch {
	case err != nil:
		return sdk.Status{}, err
	case class == nil:
		return sdk.Waiting("%s to be bound (there is no StorageClass %s)", claim.Ref(), className), nil
	case class.String("volumeBindingMode") == "WaitForFirstConsumer":
		return sdk.Ready(), nil
	}
	return unbound, nil
}

// JobFailed reports whether an object is a Job that has given up.
func JobFailed(object sdk.Object) bool {
	return object.String("kind") == "Job" && isTrue(object, "Failed")
}

func (j *Judge) job(ctx context.Context, job sdk.Object) (sdk.Status, error) {
	switch {
	case isTrue(job, "Complete"), job.Bool("spec", "suspend"):
		return sdk.Ready(), nil
	case JobFailed(job):
		return sdk.Waiting("%s, which failed%s, to be changed, or deleted so that it runs again", job.Ref(), because(job.Condition("Failed"))), nil
	}
	pods, err := j.podsOf(ctx, job)
	if err != nil {
		return sdk.Status{}, err
	}
	// Its pods come and go with each failure, which is no progress.
	return sdk.Waiting("%s to complete%s", job.Ref(), bracketed(pods.trouble())).
		WithProgress(fmt.Sprintf("%s succeeded=%d", job.Ref(), job.Int("status", "succeeded"))), nil
}
