package controlplane

import (
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// KubeletLag is how many minor versions a kubelet, or kube-proxy, may be behind the API server.
const KubeletLag = 3

// CheckMove says why a control plane that runs one version may not go to
// another. Its data moves forward only, one minor version at a time.
func CheckMove(from, to addon.Version) error {
	switch {
	case to.Major == from.Major && (to.Minor == from.Minor || to.Minor == from.Minor+1):
		return nil
	case to.Compare(from) < 0:
		return fmt.Errorf("the cluster's data is from Kubernetes %s, and cannot go back to %s: use an image with %s or %s",
			from, to, minor(from, 0), minor(from, 1))
	}
	return fmt.Errorf("the cluster's data is from Kubernetes %s, "+
		"and %s would skip a minor version: use an image with %s first",
		from, to, minor(from, 1))
}

// CheckKubelet says why Kubernetes does not support a kubelet under an API server.
func CheckKubelet(kubelet, api addon.Version) error {
	switch lag := api.Minor - kubelet.Minor; {
	case kubelet.Major == api.Major && lag >= 0 && lag <= KubeletLag:
		return nil
	case kubelet.Compare(api) > 0:
		return fmt.Errorf("the kubelet's %s is ahead of the control plane's %s: upgrade the control plane", kubelet, api)
	}
	return fmt.Errorf("the kubelet's %s is more than %d minor versions behind the control plane's %s: "+
		"use an image with %s to %s",
		kubelet, KubeletLag, api, minor(api, -KubeletLag), minor(api, 0))
}

// CheckRelease says why a node in this role should not be upgraded to an image
// with that version, while the API server runs api.
func CheckRelease(role sdk.Role, api, image addon.Version) error {
	if role == sdk.Worker {
		return CheckKubelet(image, api)
	}
	return CheckMove(api, image)
}

func minor(v addon.Version, ahead int) string { return fmt.Sprintf("%d.%d", v.Major, v.Minor+ahead) }

// An image that upgrades from an older Kubernetes has a kubelet of each minor
// version. Its /usr/bin/kubelet starts the one that the first of the two files names.
const (
	// StepsDir has a folder of programs for each version, such as "1.35.4".
	StepsDir = "/usr/libexec/keelson/kubernetes"
	// TriedKubeletFile is in memory, so a reboot ends a try.
	TriedKubeletFile = sdk.RunDir + "/kubelet-minor"
	// ReachedKubeletFile contains a minor version, such as "1.35".
	ReachedKubeletFile = sdk.StateDir + "/kubelet-minor"
)
