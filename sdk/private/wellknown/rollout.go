package wellknown

import "time"

// Rollouts is a source of outputs that the host answers for. Each key is a capability, and its value is a [Rollout]
// of the components that provide it, as JSON.
const Rollouts = "host.rollouts"

// Rollout says how the cluster is getting on with some cluster-scoped components, as this node defines them. Only
// the node that applies them finds a Failure or counts ReadyFor, so that one node judges for all.
type Rollout struct {
	// Applier means that this is that node.
	Applier bool `json:"applier,omitempty"`
	// Ready means that the cluster runs these very definitions, and that all have been ready for ReadyFor.
	Ready    bool          `json:"ready,omitempty"`
	ReadyFor time.Duration `json:"readyFor,omitempty"`
	// Failure says why waiting for one of them will not help.
	Failure string `json:"failure,omitempty"`
	// Excluded means that the failure has kept that one from being applied at all.
	Excluded bool `json:"excluded,omitempty"`
	// Message says in a sentence what is outstanding.
	Message string `json:"message,omitempty"`
}

// UpgradesAlone is provided by a cluster-scoped component whose upgrades neither wait for other add-ons' nor delay them.
const UpgradesAlone = "host.upgrades-alone"
