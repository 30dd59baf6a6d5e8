// Package controlplane contains the facts and rules about a cluster's control plane that the engines,
// the host and the image builder agree on: the API server's policy, memory requests, version skew,
// where an image keeps older kubelets, and the cluster settings that cannot change.
package controlplane

// APIPort is where a control plane that others can join serves the API.
const APIPort = 6443

// NodeLabel is the label, and the taint, of a control-plane node.
const NodeLabel = "node-role.kubernetes.io/control-plane"

// MemoryRequests is what each program of a small cluster uses at rest. As its pod's request, that
// keeps the scheduler from promising the same memory to a workload. kubeadm gives etcd one itself.
func MemoryRequests() map[string]string {
	return map[string]string{"kube-apiserver": "256Mi", "kube-controller-manager": "64Mi", "kube-scheduler": "32Mi"}
}
