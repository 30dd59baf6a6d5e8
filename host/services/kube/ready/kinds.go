package ready

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
)

// aggregatedRecheck is how often an aggregated API is asked whether it
// answers yet. No watch reports that.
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

func (c *Checker) apiService(ctx context.Context, service sdk.Object) (sdk.Status, error) {
	if status := hasCondition(service, "Available", "True"); !status.Ready || service.Get("spec", "service") == nil {
		return status, nil
	}
	// Available may date from the last boot.
	path := "/apis/" + service.String("spec", "group") + "/" + service.String("spec", "version")
	if _, err := c.hub.Conn().Do(ctx, sdk.Request{Path: path}); err != nil {
		return sdk.Waiting("%s to answer (%v)", service.Ref(), err).
			WithProgress(path).WithRecheck(aggregatedRecheck), ctx.Err()
	}
	return sdk.Ready(), nil
}

// JobFailed reports whether an object is a Job that has given up.
func JobFailed(object sdk.Object) bool {
	return object.String("kind") == "Job" && isTrue(object, "Failed")
}

func (c *Checker) job(ctx context.Context, job sdk.Object) (sdk.Status, error) {
	switch {
	case isTrue(job, "Complete"), job.Bool("spec", "suspend"):
		return sdk.Ready(), nil
	case JobFailed(job):
		return sdk.Waiting("%s to succeed: it has failed%s; change its manifest, or delete it to run it again",
			job.Ref(), because(job.Condition("Failed"))), nil
	}
	pods, err := c.podsOf(ctx, job)
	if err != nil {
		return sdk.Status{}, err
	}
	// Its pods come and go with each failure, which is no progress.
	return sdk.Waiting("%s to complete%s", job.Ref(), bracketed(pods.problem())).
		WithProgress(fmt.Sprintf("%s succeeded=%d", job.Ref(), job.Int("status", "succeeded"))), nil
}
