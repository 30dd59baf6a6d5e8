package podsecurity

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

// adopter owns the grants of adopted workloads. No component can have its name.
const adopter = "from_before_baseline"

// adopt lets the workloads go on that a cluster has and that exceed baseline. A namespace
// that has no level is opened. In one that others share, the workloads are named.
func adopt(ctx context.Context, api sdk.Kube) error {
	found := map[string][]sdk.Ref{}
	for apiVersion, kinds := range map[string]string{
		"v1":       "Pod ReplicationController",
		"apps/v1":  "ReplicaSet Deployment DaemonSet StatefulSet",
		"batch/v1": "Job CronJob",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			query := sdk.Query{APIVersion: apiVersion, Kind: kind, Fields: "metadata.namespace!=" + Exempt}
			objects, err := api.List(ctx, query)
			if err != nil {
				return fmt.Errorf("look for workloads that exceed Pod Security's baseline: %w", err)
			}
			for _, object := range objects {
				if ref := object.Ref(); exceeds(object) {
					found[ref.Namespace] = append(found[ref.Namespace], workloadOf(object))
				}
			}
		}
	}
	for name, workloads := range found {
		grant := func(namespace sdk.Object) Grant { return adoption(namespace, workloads) }
		if _, err := Give(ctx, api, name, adopter, grant); err != nil {
			return fmt.Errorf("keep the privileged workloads of namespace %s: %w", name, err)
		}
	}
	return nil
}

// workloadOf is the object itself, or else its owner, whose next pod has another name.
func workloadOf(object sdk.Object) sdk.Ref {
	ref := object.Ref()
	for _, owner := range object.Objects("metadata", "ownerReferences") {
		if ref.Kind == "Pod" {
			return sdk.Ref{Kind: owner.String("kind"), Name: owner.String("name")}
		}
	}
	return ref
}

// adoption only ever adds, since a Job's pod may be gone at the next look.
func adoption(namespace sdk.Object, workloads []sdk.Ref) Grant {
	grants := grantsOf(namespace)
	patterns := strings.FieldsFunc(grants.String(grantKey(adopter)), func(r rune) bool { return r == '|' })
	for _, workload := range workloads {
		if !covers(grants, workload) {
			patterns = append(patterns, podsOf(workload))
		}
	}
	isAddons := namespace.Get("metadata", "labels", sharedLabel) != nil && len(patterns) == 0
	return Grant{Whole: !isAddons && !builtin.IsNamespace(namespace.Ref().Name), Pods: anyOf(patterns)}
}

func covers(grants sdk.Object, workload sdk.Ref) bool {
	for key := range grants {
		named, _ := regexp.MatchString("^("+grants.String(key)+")$", workload.Kind+"/"+workload.Name) // a bad one names none
		if named || slices.Contains(strings.Split(grants.String(key), "|"), podsOf(workload)) {
			return true
		}
	}
	return false
}
