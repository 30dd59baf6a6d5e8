package kubeadm

import (
	"context"
	"path"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

// clusterState lists all that ties the node to one cluster, by folder.
func clusterState() map[string][]string {
	return map[string][]string{
		etcdDir:       {"member"},
		kubernetesDir: {"pki", "admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf", "kubelet.conf", path.Base(hostKubeconfig)},
		staticPodDir:  {"etcd.yaml", "kube-apiserver.yaml", controllerManager + ".yaml", scheduler + ".yaml"},
		kubeletDir:    {"pki", "pods"},
		ownDir:        {path.Base(spareDir), path.Base(renderedFile), path.Base(recordFile), path.Base(keelson.SpareOf(recordFile))},
	}
}

func disk() keelson.Disk {
	return keelson.Disk{Engine: engineName, Service: kubeletService, Program: "the kubelet", State: clusterState(), Data: etcdDir + "/member"}
}

// deviceData leaves what else is in /etc/kubernetes, where an image may have put files that a node needs.
func (e *engine) deviceData() sdk.DeviceData {
	data := keelson.KubeletData(kubeletDir, e.config.Kubelet)
	data.Paths = append(data.Paths, etcdDir, stagedDir, kubernetesDir+"/*.conf", kubernetesDir+"/tmp")
	return data
}

func forgetFoundation(ctx context.Context, host *sdk.Host) error {
	return host.State.Delete(ctx, foundationKey)
}
