package kubeadm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

const (
	apiLeasesName = "api-server-leases"
	apiLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/" + systemNamespace + "/leases"
	// staleAfter is three renewals. A server that lives after all makes its Lease again.
	staleAfter = 30 * time.Second
)

// apiLeases deletes the Leases of API servers that have left the cluster, which
// Kubernetes would keep for an hour. It goes by this node's monotonic clock.
type apiLeases struct {
	// firstSeen is by resource version. Calls for one component never overlap.
	firstSeen map[string]time.Time
}

func (a *apiLeases) component() sdk.Component {
	return plan.Planner(a.plan).BestEffort(apiLeasesName, sdk.KubernetesAPI)
}

func (a *apiLeases) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return plan.Step{}, err
	}
	leases, err := listAPILeases(ctx, host)
	servers := slices.DeleteFunc(members, func(m sdk.Member) bool { return m.Role == sdk.Worker })
	if err != nil || len(leases) <= max(len(servers), 1) {
		return plan.Done(), err
	}
	before := a.firstSeen
	a.firstSeen = map[string]time.Time{}
	for _, lease := range leases {
		version := lease.String("metadata", "resourceVersion")
		if a.firstSeen[version] = before[version]; before[version].IsZero() {
			a.firstSeen[version] = time.Now()
		}
	}
	for _, lease := range leases {
		if time.Since(a.firstSeen[lease.String("metadata", "resourceVersion")]) >= staleAfter {
			return plan.Fix(func() error { return host.Kube.Delete(ctx, apiLeaseRef(lease), sdk.DeleteOptions{}) },
				"the API server of %s is gone, but not its Lease",
				lease.String("metadata", "labels", "kubernetes.io/hostname")), nil
		}
	}
	return plan.Report(sdk.Ready().WithRecheck(staleAfter)), nil
}

func apiLeaseRef(lease sdk.Object) sdk.Ref {
	return sdk.Ref{
		APIVersion: "coordination.k8s.io/v1", Kind: "Lease",
		Namespace: systemNamespace, Name: lease.String("metadata", "name"),
	}
}

// listAPILeases does not watch, since each is renewed every ten seconds.
func listAPILeases(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	var list sdk.Object
	data, err := host.Kube.Do(ctx, sdk.Request{Path: apiLeasesPath})
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &list)
	}
	return slices.DeleteFunc(list.Objects("items"), func(lease sdk.Object) bool {
		return lease.String("metadata", "labels", "apiserver.kubernetes.io/identity") == ""
	}), err
}
