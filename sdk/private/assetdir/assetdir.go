// Package assetdir lays out the folder from which the assets engine starts a
// control plane, and renders one. The layout is bootkube's.
package assetdir

import "keelson.dev/keelson/sdk"

// Engine is the name of the plugin that reads the folder.
const Engine = "assets"

// Where a device looks for the folder. Its own comes first.
const (
	DeviceDir = sdk.StateDir + "/assets"
	ImageDir  = "/usr/share/keelson/assets"
)

// What the folder contains.
const (
	TLS       = "tls"
	Auth      = "auth"
	Bootstrap = "bootstrap-manifests"
	Manifests = "manifests"
	// ImagesFile contains [Images], and may be left out.
	ImagesFile = "images.toml"
)

// SecretsPath is the hostPath by which a bootstrap pod asks for the files of
// [TLS] and [Auth]. The engine points it at a folder in memory.
const SecretsPath = "/etc/kubernetes/bootstrap-secrets"

// The control plane's programs.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Etcd              = "etcd"
)

// Images names those that no manifest does.
type Images struct {
	Sandbox string `toml:"sandbox"`
	// KubeProxy and CoreDNS, if set, have the engine run these itself.
	KubeProxy string `toml:"kube_proxy"`
	CoreDNS   string `toml:"coredns"`
}
