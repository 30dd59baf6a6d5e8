package cni

import "keelson.dev/keelson/sdk"

// Enforcer is contributed to [sdk.PodNetwork] by a plugin that enforces
// NetworkPolicy itself. The node's own enforcement is then turned off.
type Enforcer struct {
	// Name names the enforcer.
	Name string `json:"policyEnforcer,omitempty"`
}

// Contribution addresses the enforcer to [sdk.PodNetwork].
func (e Enforcer) Contribution() sdk.Contribution { return sdk.Contribute(sdk.PodNetwork, e) }
