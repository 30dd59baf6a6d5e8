package sdk

// The capabilities that form the spine of every graph, in order.
const (
	// Identity is ready when the node has its name and address.
	Identity = "identity"
	// Runtime is ready when containerd answers.
	Runtime = "runtime"
	// EngineFiles is ready when certificates and configs are on disk.
	EngineFiles = "engine-files"
	// Kubelet is ready when the kubelet runs.
	Kubelet = "kubelet"
	// KubernetesAPI is ready when /readyz answers.
	KubernetesAPI = "kubernetes-api"
	// PodNetwork is ready when this node's CNI is in place and the Node is Ready.
	PodNetwork = "pod-network"
	// ClusterDNS is ready when a look-up works.
	ClusterDNS = "cluster-dns"
)

// NodeMetadata takes contributions of "labels", "annotations" and "taints" for
// this node's Node.
const NodeMetadata = "node-metadata"

// Outputs of [Identity]. [Facts.Node] returns them parsed.
const (
	OutputNodeName      = "name"
	OutputNodeAddress   = "address"
	OutputNodeInterface = "interface"
)

// Outputs of [Runtime].
const (
	// OutputCgroupDriver is "systemd" or "cgroupfs".
	OutputCgroupDriver = "cgroup-driver"
)

// Outputs of [EngineFiles]. All are device paths.
const (
	// OutputKubeconfig is the file that the host's own client uses.
	OutputKubeconfig = "kubeconfig"
	// OutputCNIConfigDir is where the pod network's config goes.
	OutputCNIConfigDir = "cni-config-dir"
	// OutputCNIBinDir is writable, and searched before the image's own plugins.
	OutputCNIBinDir    = "cni-bin-dir"
	OutputStaticPodDir = "static-pod-dir"
	OutputKubeletDir   = "kubelet-dir"
)
