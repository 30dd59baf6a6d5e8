package descheduler

import (
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

func (c config) adjust(objects []sdk.Object, paused pause) ([]sdk.Object, error) {
	workload := addon.Find(objects, "Deployment", name)
	addon.KeepOffWitness(workload)
	if paused != "" {
		workload.Set(0, "spec", "replicas")
	}
	container := manifest.PodSpec(workload).Objects("containers")[0]
	const flag = "--descheduling-interval"
	args := container.Strings("args")
	if i := slices.Index(args, flag); i >= 0 {
		args = slices.Delete(args, i, min(i+2, len(args)))
	}
	container["args"] = append(args, flag, c.Interval.String())
	// It exits just after starting if it refuses the policy. Without this probe it would look ready at each
	// restart.
	if alive := container.Object("livenessProbe"); alive != nil && container.Object("readinessProbe") == nil {
		probe := alive.Clone()
		probe.Merge(sdk.Object{"initialDelaySeconds": 5, "periodSeconds": 5})
		container["readinessProbe"] = probe
	}
	err := addon.SetJSON(addon.Find(objects, "ConfigMap", configMap), "policy.yaml", c.policy())
	return c.placeSecretsRole(objects), err
}

// placeSecretsRole deals with upstream's Role, which names no namespace. It
// reads every Secret of one, and only a metrics provider's token needs that.
func (c config) placeSecretsRole(objects []sdk.Object) []sdk.Object {
	var kept []sdk.Object
	for _, object := range objects {
		if kind := object.String("kind"); kind == "Role" || kind == "RoleBinding" {
			if c.Policy.Get("metricsProviders") == nil {
				continue
			}
			object.Set(namespace, "metadata", "namespace")
		}
		kept = append(kept, object)
	}
	return kept
}

func (c config) policy() sdk.Object {
	policy := sdk.Object{
		"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy",
		// An empty witness would pass for a node with room.
		"nodeSelector": sdk.RoleLabel + "!=" + string(sdk.Witness),
		"profiles":     []sdk.Object{defaultProfile()},
	}
	policy.Merge(c.Policy)
	return policy
}

// defaultProfile evicts only what is badly placed, fits elsewhere and uses no volume.
func defaultProfile() sdk.Object {
	return sdk.Object{
		"name": "keelson",
		"pluginConfig": []sdk.Object{
			{
				"name": "DefaultEvictor",
				"args": sdk.Object{"nodeFit": true, "podProtections": sdk.Object{"extraEnabled": []string{"PodsWithPVC"}}},
			},
			{"name": "RemoveDuplicates"},
			{"name": "RemovePodsViolatingInterPodAntiAffinity"},
			{"name": "RemovePodsViolatingNodeAffinity", "args": sdk.Object{
				"nodeAffinityType": []string{
					"requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution",
				},
			}},
		},
		"plugins": sdk.Object{
			"balance": sdk.Object{"enabled": []string{"RemoveDuplicates"}},
			"deschedule": sdk.Object{"enabled": []string{
				"RemovePodsViolatingInterPodAntiAffinity", "RemovePodsViolatingNodeAffinity",
			}},
		},
	}
}
