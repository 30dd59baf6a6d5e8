package manifests

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
)

// lookAtStatefulSets finds a pod of the version that was rolled back. Its controller would wait for ever
// for it to get ready, before it replaced it.
func (j *judgement) lookAtStatefulSets(ctx context.Context) error {
	if j.record.Left == nil {
		return nil
	}
	for _, ref := range j.statefulSets {
		set, err := j.host.Kube.Get(ctx, ref)
		if sdk.IgnoreNotFound(err) != nil {
			return err
		}
		status := set.Object("status")
		if set == nil || status.Int("readyReplicas") >= set.Int("spec", "replicas") ||
			set.String("spec", "updateStrategy", "type") == "OnDelete" {
			continue
		}
		pods, err := j.host.Kube.List(ctx, sdk.Query{
			APIVersion: "v1", Kind: "Pod", Namespace: set.Ref().Namespace,
			Labels: fmt.Sprintf("controller-revision-hash notin (%s,%s)",
				status.String("currentRevision"), status.String("updateRevision")),
		})
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if isStuck(pod, set) {
				j.verdicts = append(j.verdicts, verdict{app: j.name, what: "deleting " + pod.Ref().String(), pod: pod})
			}
		}
	}
	return nil
}

func isStuck(pod, set sdk.Object) bool {
	isSet := func(owner sdk.Object) bool { return owner.String("uid") == set.String("metadata", "uid") }
	return slices.ContainsFunc(pod.Objects("metadata", "ownerReferences"), isSet) &&
		pod.Condition("Ready").String("status") != "True" && pod.Get("metadata", "deletionTimestamp") == nil
}
