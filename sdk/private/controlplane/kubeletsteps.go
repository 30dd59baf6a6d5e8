package controlplane

import "keelson.dev/keelson/sdk"

// An image that upgrades from an older Kubernetes has a kubelet of each minor
// version. Its /usr/bin/kubelet starts the one that the first of the two files names.
const (
	// StepsDir has a folder of programs for each version, such as "1.35.4".
	StepsDir = "/usr/libexec/keelson/kubernetes"
	// TriedKubeletFile is in memory, so a reboot ends a try.
	TriedKubeletFile = sdk.RunDir + "/kubelet-minor"
	// ReachedKubeletFile holds a minor version, such as "1.35".
	ReachedKubeletFile = sdk.StateDir + "/kubelet-minor"
)
