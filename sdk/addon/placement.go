package addon

import (
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// RoleLabel is the label that holds a Node's [sdk.Role].
const RoleLabel = "keelson.dev/role"

// WorkloadRoles are the roles that carry workloads, for [sdk.Component.Roles].
func WorkloadRoles() []sdk.Role { return []sdk.Role{sdk.ControlPlane, sdk.Worker} }

// OffWitness returns an affinity that keeps pods off a witness.
func OffWitness() sdk.Object {
	spec := sdk.Object{}
	keepOffWitness(spec)
	return spec.Object("affinity")
}

// KeepOffWitness adds [OffWitness] to a workload's own affinity, in place.
func KeepOffWitness(workload sdk.Object) { keepOffWitness(manifest.PodSpec(workload)) }

func keepOffWitness(podSpec sdk.Object) {
	path := []string{"affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"}
	terms := podSpec.Objects(path...)
	if len(terms) == 0 {
		terms = []sdk.Object{{}}
	}
	// The terms are alternatives, so each must say it.
	for _, term := range terms {
		term["matchExpressions"] = append(term.Objects("matchExpressions"),
			sdk.Object{"key": RoleLabel, "operator": "NotIn", "values": []any{string(sdk.Witness)}})
	}
	podSpec.Set(terms, path...)
}
