package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// Version is a release of Kubernetes. [addon.ParseVersion] reads one, and drops
// a suffix such as "+k3s1".
type Version = addon.Version

// KubeletLag is how many minor versions a kubelet, or kube-proxy, may be behind the API server.
const KubeletLag = 3

// CheckMove says why a control plane that runs one version may not go to
// another. Its data moves forward only, one minor version at a time.
func CheckMove(from, to Version) error {
	switch {
	case to.Major == from.Major && (to.Minor == from.Minor || to.Minor == from.Minor+1):
		return nil
	case to.Compare(from) < 0:
		return fmt.Errorf("the cluster's data is from Kubernetes %s, and cannot go back to %s: use an image with %s or %s",
			from, to, minor(from, 0), minor(from, 1))
	}
	return fmt.Errorf("the cluster's data is from Kubernetes %s, and %s would skip a minor version: use an image with %s first",
		from, to, minor(from, 1))
}

// CheckKubelet says why Kubernetes does not support a kubelet under an API server.
func CheckKubelet(kubelet, api Version) error {
	switch lag := api.Minor - kubelet.Minor; {
	case kubelet.Major == api.Major && lag >= 0 && lag <= KubeletLag:
		return nil
	case kubelet.Compare(api) > 0:
		return fmt.Errorf("the kubelet's %s is ahead of the control plane's %s: upgrade the control plane", kubelet, api)
	}
	return fmt.Errorf("the kubelet's %s is more than %d minor versions behind the control plane's %s: use an image with %s to %s",
		kubelet, KubeletLag, api, minor(api, -KubeletLag), minor(api, 0))
}

// CheckRelease says why a node in this role should not be upgraded to an image
// with that version, while the API server runs api.
func CheckRelease(role sdk.Role, api, image Version) error {
	if role == sdk.Worker {
		return CheckKubelet(image, api)
	}
	return CheckMove(api, image)
}

// Nearest returns, of versions in ascending order, the first of this minor
// version or a later one, and failing that the last.
func Nearest(versions []Version, to Version) Version {
	for _, version := range versions {
		if version.AtLeast(to.Major, to.Minor) {
			return version
		}
	}
	return versions[len(versions)-1]
}

func minor(v Version, ahead int) string { return fmt.Sprintf("%d.%d", v.Major, v.Minor+ahead) }

// APIVersion asks the API server that the host talks to, which on a control
// plane is the node's own. The host cannot watch the answer.
func APIVersion(ctx context.Context, kube sdk.Kube) (Version, error) {
	var answer struct{ GitVersion string }
	body, err := kube.Do(ctx, sdk.Request{Path: "/version"})
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err != nil {
		return Version{}, fmt.Errorf("ask the API server for its version: %w", err)
	}
	return addon.ParseVersion(answer.GitVersion)
}

// WorkerVersion is a worker's provider of [sdk.KubernetesVersion]. A kubelet
// that is out of step runs on, but the node is flagged and takes no new pods.
func WorkerVersion(newest Version) sdk.Component {
	var upgrade KubeletUpgrade
	plan := Planner(func(ctx context.Context, host *sdk.Host) (Step, error) {
		api, err := APIVersion(ctx, host.Kube)
		if err != nil {
			return Step{}, err
		}
		step, err := upgrade.Plan(ctx, host, api)
		if !step.Status.Ready {
			return step, err
		}
		held, _ := HeldKubelet(host)
		kubelet := cmp.Or(held, newest)
		step.Status = step.Status.WithOutput(sdk.OutputVersion, kubelet.String()).WithRecheck(time.Minute)
		if cause := CheckKubelet(kubelet, api); cause != nil {
			step.Status = step.Status.WithOutput(sdk.OutputSkewed, "true").
				WithWarning("the node has the taint %s, since %v", sdk.SkewTaint, cause)
		}
		return step, nil
	})
	return plan.Component(sdk.KubernetesVersion, sdk.KubernetesAPI)
}
