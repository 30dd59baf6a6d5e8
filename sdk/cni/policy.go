package cni

import "keelson.dev/keelson/sdk"

const (
	// PolicyVersion is the release of kube-network-policies that enforces NetworkPolicy on Keelson's pod networks.
	PolicyVersion = "v0.8.0"
	// PolicyImage is its official image.
	PolicyImage = "registry.k8s.io/networking/kube-network-policies:" + PolicyVersion
	// PolicyProgram is its path in that image.
	PolicyProgram = "/bin/netpol"
)

// Enforcer is contributed to [sdk.PodNetwork] by a plugin that enforces
// NetworkPolicy itself. The node's own enforcement is then turned off.
type Enforcer struct {
	// Name names the enforcer.
	Name string `json:"policyEnforcer,omitempty"`
}

// Contribution addresses the enforcer to [sdk.PodNetwork].
func (e Enforcer) Contribution() sdk.Contribution { return sdk.Contribute(sdk.PodNetwork, e) }
