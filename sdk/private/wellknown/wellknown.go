// Package wellknown has the names that the host, the image builder and Keelson's own plugins agree on, and that no
// vendor needs. Two releases meet in one cluster and on one device, so the values must not change.
package wellknown

// KubernetesVersion is a capability that is ready unless this node is upgrading Kubernetes, or has
// failed to. Until it is, the cluster's add-ons stay as they are. Its provider
// calls sdk.OnTrial in Apply, so that a commit withdraws its readiness at once.
const KubernetesVersion = "kubernetes-version"

// Outputs of [KubernetesVersion].
const (
	// OutputSkewed is "true" on a worker that the cluster is to give [SkewTaint].
	OutputSkewed = "skewed"
	// OutputBehind is "true" if the node is ready, but its control plane has yet to reach the image's version,
	// as while it waits for a peer. The cluster's add-ons stay as they are until it has.
	OutputBehind = "behind"
)

// OutputAdminKubeconfig is an output of sdk.EngineFiles: the kubeconfig for people, if the engine has one.
const OutputAdminKubeconfig = "admin-kubeconfig"

// OutputUninstalled is "true" for a cluster-scoped component that is ready only because
// a trial or an upgrade keeps it out of the cluster. What needs it does not run meanwhile.
const OutputUninstalled = "host.uninstalled"

// Inventory and OutputDiffers name the output that sdk.Differs asks the host for.
const (
	Inventory     = "host.record"
	OutputDiffers = "differs"
)

// SkewTaint keeps new pods off a node whose kubelet the control plane does not support.
const SkewTaint = "keelson.dev/version-skew"

// StopLast, set to "true" among a pod's annotations, has it stopped after all
// other pods. It is for the datastore, without which an API server hangs.
const StopLast = "keelson.dev/stop-last"

// Places on a device.
const (
	// ImagesDir contains the container images that the device carries.
	ImagesDir = "/usr/share/keelson/images"
	// InstalledImagesDir contains those that were installed on the device. A name that both have is ImagesDir's.
	InstalledImagesDir = "/var/lib/keelson/apps/images"
	// RuntimeSocket is where containerd listens.
	RuntimeSocket = "/run/containerd/containerd.sock"
)

// AgentImage is the container image of the control agent. The name is the same in
// every release: each node runs the agent of its own OS image, so a node that
// lags behind its cluster can still be told to catch up.
const AgentImage = "keelson.dev/agent:local"

const (
	// PolicyVersion is the release of kube-network-policies that enforces NetworkPolicy on Keelson's pod networks.
	PolicyVersion = "v0.8.0"
	// PolicyImage is its official image.
	PolicyImage = "registry.k8s.io/networking/kube-network-policies:" + PolicyVersion
	// PolicyProgram is its path in that image.
	PolicyProgram = "/bin/netpol"
)
