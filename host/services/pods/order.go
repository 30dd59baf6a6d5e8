package pods

import (
	"slices"
	"strings"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"keelson.dev/keelson/sdk/private/wellknown"
)

// stage is pods that stop together, and that those of earlier stages may need.
type stage string

const (
	workloads      stage = "workloads"
	services       stage = "storage and system pods"
	infrastructure stage = "the network's and the control plane's pods"
	datastore      stage = "the datastore's pods"
)

func stages() []stage { return []stage{workloads, services, infrastructure, datastore} }

// limit caps a pod's own grace period.
func (s stage) limit(grace time.Duration) time.Duration {
	switch s {
	case workloads:
		return grace
	case infrastructure:
		// They have no data, and an API server waits for every open watch to end.
		return 3 * time.Second
	default:
		return 15 * time.Second
	}
}

const systemNamespace = "kube-system"

// stageOf goes by what a pod mounts, since only the API knows its priority.
func stageOf(p pod, all []pod) stage {
	system := p.namespace() == systemNamespace
	besideDriver := !system && slices.ContainsFunc(all, func(other pod) bool {
		return other.namespace() == p.namespace() && other.isVolumeDriver()
	})
	switch {
	case p.GetAnnotations()[wellknown.StopLast] == "true":
		return datastore
	case p.mountsPathWith(podVolumes):
		return workloads
	case p.isVolumeDriver() || besideDriver:
		return services
	case p.usesHostNetwork() && (system || p.mountsPathWith("/cni/")):
		return infrastructure
	case system, p.isNodeAgent():
		return services
	}
	return workloads
}

// isVolumeDriver recognises a pod that makes mounts for the kubelet.
func (p pod) isVolumeDriver() bool {
	return p.mounts(func(m *cri.Mount) bool { return propagates(m) && strings.Contains(m.GetHostPath(), "kubelet") })
}

// isNodeAgent recognises a pod that makes mounts for other pods. They may need
// it in order to end: a virtual machine's pod asks one to press its power button.
func (p pod) isNodeAgent() bool { return p.mounts(propagates) }

func propagates(m *cri.Mount) bool {
	return m.GetPropagation() == cri.MountPropagation_PROPAGATION_BIDIRECTIONAL
}
