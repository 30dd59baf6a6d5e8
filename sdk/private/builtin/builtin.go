// Package builtin knows what every Kubernetes cluster has from the start.
package builtin

// IsNamespace reports whether Kubernetes itself creates a namespace.
func IsNamespace(name string) bool {
	return name == "default" || name == "kube-system" || name == "kube-public" || name == "kube-node-lease"
}
