package kubeadm

import (
	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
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
