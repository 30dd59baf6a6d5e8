package programs

// Every outside program is pinned here.
const (
	// DefaultKubernetes is the Kubernetes version used unless another is asked for.
	DefaultKubernetes = "1.34.3"

	runcVersion       = "1.4.1"
	containerdVersion = "v2.2.10"
	etcdVersion       = "v3.6.5"
	corednsVersion    = "v1.13.1"
	helmVersion       = "4.2.0"
)

// Where the official releases are published.
const (
	kubernetesReleases = "https://dl.k8s.io/release"
	runcReleases       = "https://github.com/opencontainers/runc/releases/download"
	helmReleases       = "https://get.helm.sh"
)
