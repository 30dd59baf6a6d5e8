package programs

import (
	"fmt"

	"keelson.dev/keelson/sdk/addon"
)

// Every outside program is pinned here.
const (
	// DefaultKubernetes is the Kubernetes version used unless another is asked for.
	DefaultKubernetes = "1.37.2"

	runcVersion       = "1.4.1"
	containerdVersion = "v2.4.2"
	helmVersion       = "4.2.0"

	// The minors of Kubernetes that pinsOf knows, and the newest that conda-forge has.
	oldestMinor, newestMinor, newestCondaMinor = 34, 37, 34
)

// Where the official releases are published.
const (
	kubernetesReleases = "https://dl.k8s.io/release"
	runcReleases       = "https://github.com/opencontainers/runc/releases/download"
	helmReleases       = "https://get.helm.sh"
)

// pins are a release of Kubernetes, and the etcd and CoreDNS that its kubeadm names.
type pins struct{ kubernetes, etcd, coredns string }

// pinsOf returns the pins of a minor of Kubernetes, or of the nearest one that has any.
func pinsOf(minor int) pins {
	return map[int]pins{
		34: {"1.34.3", "v3.6.5", "v1.12.1"},
		35: {"1.35.4", "v3.6.6", "v1.13.1"},
		36: {"1.36.3", "v3.6.8", "v1.14.2"},
		37: {DefaultKubernetes, "v3.7.0", "v1.14.6"},
	}[min(max(minor, oldestMinor), newestMinor)]
}

// VersionsBetween returns the pinned release of each minor of Kubernetes after from and before to, oldest first.
func VersionsBetween(from, to string) ([]string, error) {
	first, err := parseKubernetes(from)
	if err != nil {
		return nil, err
	}
	last, err := parseKubernetes(to)
	if err != nil {
		return nil, err
	}
	var steps []string
	for minor := first.Minor + 1; minor < last.Minor; minor++ {
		if minor < oldestMinor || minor > newestMinor {
			return nil, fmt.Errorf("the way from Kubernetes %s to %s leads through 1.%d, "+
				"and this keelson-image knows only 1.%d to 1.%d; "+
				"upgrade in two releases", from, to, minor, oldestMinor, newestMinor)
		}
		steps = append(steps, pinsOf(minor).kubernetes)
	}
	return steps, nil
}

func parseKubernetes(text string) (version addon.Version, _ error) {
	if version.UnmarshalText([]byte(text)) != nil || version.Major != 1 {
		return version, fmt.Errorf("%q is not a Kubernetes version; give one such as %s", text, DefaultKubernetes)
	}
	return version, nil
}
