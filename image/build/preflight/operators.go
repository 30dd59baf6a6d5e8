package preflight

import (
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// cdiGroup is below KubeVirt's, but only CDI defines it.
const cdiGroup = "cdi.kubevirt.io"

// operators is what a board's add-ons may add to the API at run time.
type operators struct {
	// groups are provided, with those below them.
	groups []string
	// rules belong to add-ons that may make CRDs, and name the kinds that those work with.
	rules []sdk.Object
	// namespaces means that some add-on may make namespaces.
	namespaces bool
}

func findOperators(addons []Addon, engineGroups []string) operators {
	found := operators{groups: slices.Clone(engineGroups)}
	for _, addon := range addons {
		found.groups = append(found.groups, addon.Provides...)
		var rules []sdk.Object
		declares := false
		for _, object := range addon.Objects {
			switch object.String("kind") {
			case "ClusterRole", "Role":
				rules = append(rules, object.Objects("rules")...)
			case "APIService":
				found.groups = append(found.groups, object.String("spec", "group"))
			case "CustomResourceDefinition":
				declares = declares || slices.Contains(addon.Provides, object.String("spec", "group"))
			}
		}
		if !declares && mayCreate(rules, "apiextensions.k8s.io", "customresourcedefinitions") {
			found.rules = append(found.rules, rules...)
		}
		found.namespaces = found.namespaces || mayCreate(rules, "", "namespaces")
	}
	return found
}

func mayCreate(rules []sdk.Object, group, resource string) bool {
	return slices.ContainsFunc(rules, func(rule sdk.Object) bool {
		has := func(list, name string) bool {
			return slices.Contains(rule.Strings(list), name) || slices.Contains(rule.Strings(list), "*")
		}
		return has("apiGroups", group) && has("resources", resource) && has("verbs", "create")
	})
}

func (o operators) makeKind(ref sdk.Ref) bool {
	group := api.Group(ref.APIVersion)
	within := func(group, parent string) bool { return strings.HasSuffix("."+group, "."+parent) }
	if slices.ContainsFunc(o.groups, func(provided string) bool {
		return strings.Contains(provided, ".") && within(group, provided) &&
			within(group, cdiGroup) == within(provided, cdiGroup)
	}) {
		return true
	}
	stem := strings.ToLower(ref.Kind[:max(0, len(ref.Kind)-1)]) // a plural may change the last letter
	return slices.ContainsFunc(o.rules, func(rule sdk.Object) bool {
		return slices.Contains(rule.Strings("apiGroups"), group) && slices.ContainsFunc(rule.Strings("resources"),
			func(resource string) bool { return resource == "*" || strings.HasPrefix(resource, stem) })
	})
}
