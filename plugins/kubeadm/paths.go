package kubeadm

import (
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// kubeadm's own layout, so that its tools and documentation apply.
const (
	kubernetesDir = "/etc/kubernetes"
	pkiDir        = kubernetesDir + "/pki"
	staticPodDir  = kubernetesDir + "/manifests"
	kubeletDir    = "/var/lib/kubelet"
	etcdDir       = "/var/lib/etcd"
	cniConfigDir  = "/etc/cni/net.d"
	cniBinDir     = "/opt/cni/bin"
	// volumePluginDir is below the read-only /usr by default.
	volumePluginDir = kubeletDir + "/volumeplugins"
)

// Keelson's additions.
const (
	// hostKubeconfig works before any role binding exists, and on any address.
	hostKubeconfig = kubernetesDir + "/keelson.conf"
	ownDir         = sdk.StateDir + "/kubeadm"
	renderedFile   = ownDir + "/rendered.json"
	joinStateFile  = ownDir + "/membership.json"
	// backupDir contains a second copy of what can never be made again.
	backupDir = ownDir + "/spare"
	stageDir  = sdk.RunDir + "/kubeadm/stage"
)

const (
	apiPort         = controlplane.APIPort
	systemNamespace = "kube-system"
)

func folders() engine.Folders {
	return engine.Folders{CNIConfig: cniConfigDir, CNIBin: cniBinDir, StaticPods: staticPodDir, Kubelet: kubeletDir}
}
