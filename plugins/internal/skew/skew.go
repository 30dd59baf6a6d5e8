// Package skew keeps a node's kubelet within Kubernetes's version skew policy,
// and upgrades it one minor version at a time behind the API servers.
package skew

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Nearest returns, of versions in ascending order, the first of this minor
// version or a later one, and failing that the last.
func Nearest(versions []addon.Version, to addon.Version) addon.Version {
	for _, version := range versions {
		if version.AtLeast(to.Major, to.Minor) {
			return version
		}
	}
	return versions[len(versions)-1]
}

// APIVersion asks the API server that the host talks to, which on a control
// plane is the node's own. The host cannot watch the answer.
func APIVersion(ctx context.Context, kube sdk.Kube) (addon.Version, error) {
	var answer struct{ GitVersion string }
	body, err := kube.Do(ctx, sdk.Request{Path: "/version"})
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err != nil {
		return addon.Version{}, fmt.Errorf("ask the API server for its version: %w", err)
	}
	return addon.ParseVersion(answer.GitVersion)
}

// WorkerVersion is a worker's provider of [wellknown.KubernetesVersion]. A kubelet
// that is out of step runs on, but the node is flagged and takes no new pods.
func WorkerVersion(newest addon.Version) sdk.Component {
	var upgrade KubeletUpgrade
	planner := plan.Planner(func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		api, err := APIVersion(ctx, host.Kube)
		if err != nil {
			return plan.Step{}, err
		}
		step, err := upgrade.Plan(ctx, host, api)
		if !step.Status.Ready {
			return step, err
		}
		pinned, _ := pinnedKubelet(host)
		kubelet := cmp.Or(pinned, newest)
		step.Status = step.Status.WithOutput(sdk.OutputVersion, kubelet.String()).WithRecheck(time.Minute)
		if cause := controlplane.CheckKubelet(kubelet, api); cause != nil {
			step.Status = step.Status.WithOutput(wellknown.OutputSkewed, "true").
				WithWarning("the node has the taint %s, since %v", wellknown.SkewTaint, cause)
		}
		return step, nil
	})
	return planner.Component(wellknown.KubernetesVersion, sdk.KubernetesAPI)
}
