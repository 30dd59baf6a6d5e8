package kubeadm

import (
	"keelson.dev/keelson/sdk"
	keelson "keelson.dev/keelson/sdk/private/engine"
)

func (e *engine) kubeletRequires() sdk.Requirements {
	writable := []string{kubernetesDir, kubeletDir, cniConfigDir, cniBinDir}
	if e.board.Node.Role != sdk.Worker {
		writable = append(writable, etcdDir)
	}
	return sdk.Requirements{
		Programs:       []string{"kubeadm|/opt/bin/kubeadm", "/usr/bin/kubelet", "mount", "umount"},
		KernelOptions:  keelson.KubeletKernelOptions(),
		Writable:       writable,
		Disabled:       []string{kubeletService},
		ServiceConfigs: map[string]string{kubeletService: kubeletDir + "/" + kubeletConfigFile},
	}
}
