package engine

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// RoleTaints returns the taints of a role. Workloads says whether ordinary
// pods may run on a control plane.
func RoleTaints(role sdk.Role, workloads bool) []sdk.Taint {
	if role == sdk.Witness {
		return []sdk.Taint{{Key: "keelson.dev/witness", Effect: "NoSchedule"}}
	}
	if workloads || role == sdk.Worker {
		return []sdk.Taint{}
	}
	return []sdk.Taint{{Key: controlplane.NodeLabel, Effect: "NoSchedule"}}
}

// CompleteKubeletConfig adds what a KubeletConfiguration needs on this node. It adds
// taints, so that no pod slips in before the Node is marked, and lets the
// kubelet start with swap or cgroup v1 unless the config says otherwise.
func CompleteKubeletConfig(config sdk.Object, more []sdk.Taint) {
	// Both come with a board's kernel and init system. Pods still get no swap: that takes memorySwap.
	for _, refusal := range []string{"failSwapOn", "failCgroupV1"} {
		if _, set := config[refusal]; !set {
			config[refusal] = false
		}
	}
	taints := config.Objects("registerWithTaints")
	for _, taint := range more {
		taints = slices.DeleteFunc(taints, func(t sdk.Object) bool {
			return t.String("key") == taint.Key && t.String("effect") == taint.Effect
		})
		taints = append(taints, sdk.Object{"key": taint.Key, "value": taint.Value, "effect": taint.Effect})
	}
	if len(taints) > 0 {
		config["registerWithTaints"] = taints
	}
}

// ReservedKubeletFields maps the fields that an engine sets itself to what a board should do instead.
func ReservedKubeletFields() map[string]string {
	return map[string]string{
		"apiVersion": "remove it", "kind": "remove it", "staticPodPath": "remove it",
		"containerRuntimeEndpoint": "remove it", "rotateCertificates": "remove it",
		"cgroupDriver": "set plugins.node.cgroup_driver", "clusterDomain": "set cluster.domain",
	}
}

// KubeletKernelOptions lists what every kubelet needs of the kernel.
func KubeletKernelOptions() []string {
	return []string{
		"CONFIG_MEMCG", "CONFIG_CPUSETS", "CONFIG_CGROUP_PIDS",
		"CONFIG_FAIR_GROUP_SCHED", "CONFIG_CFS_BANDWIDTH", "CONFIG_INOTIFY_USER",
	}
}

// KubeletHealth asks the kubelet that has this KubeletConfiguration. It sees
// through a supervisor that calls a crash loop "started".
func KubeletHealth(ctx context.Context, config sdk.Object) sdk.Status {
	if config.Int("healthzPort") == 0 {
		return sdk.Ready()
	}
	address := net.JoinHostPort(cmp.Or(config.String("healthzBindAddress"), "127.0.0.1"),
		fmt.Sprint(config.Int("healthzPort")))
	if _, err := Exchange(ctx, &http.Transport{}, http.MethodGet, "http://"+address+"/healthz", nil, nil); err != nil {
		return sdk.Waiting("the kubelet to answer on %s; if it does not, its service's log says why",
			address).WithRecheck(plan.WhileWaiting)
	}
	return sdk.Ready().WithRecheck(time.Minute)
}

// Folders are those that a provider of [sdk.EngineFiles] publishes.
type Folders struct{ CNIConfig, CNIBin, StaticPods, Kubelet string }

// Ready publishes them, with the kubeconfig that the host is to use.
func (f Folders) Ready(kubeconfig string) sdk.Status {
	status := sdk.Ready()
	status.Outputs = map[string]string{
		sdk.OutputKubeconfig:   kubeconfig,
		sdk.OutputCNIConfigDir: f.CNIConfig,
		sdk.OutputCNIBinDir:    f.CNIBin,
		sdk.OutputStaticPodDir: f.StaticPods,
		sdk.OutputKubeletDir:   f.Kubelet,
	}
	return status
}
