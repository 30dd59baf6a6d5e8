package podsecurity

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

// managedLabel is on every object that an add-on defines.
const managedLabel = "keelson.dev/managed"

// Addon is the objects of one component.
type Addon []sdk.Object

// Concerned returns the namespace whose level an object may bear on, or "".
func Concerned(ref sdk.Ref) string {
	name := ""
	if ref == NamespaceRef(ref.Name) {
		name = ref.Name
	} else if mayRunPods(ref) {
		name = cmp.Or(ref.Namespace, "default")
	}
	if name == Exempt {
		return ""
	}
	return name
}

// Namespaces lists those that the add-on may need a grant in.
func (a Addon) Namespaces() []string {
	var names []string
	for _, object := range a {
		if name := Concerned(object.Ref()); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Needs returns what the add-on needs of a namespace, as the cluster has it.
func (a Addon) Needs(namespace sdk.Object) (g Grant) {
	name := namespace.Ref().Name
	var defines, runsAnywhere, runsHere bool
	var pods, accounts []string
	for _, object := range a {
		ref := object.Ref()
		here := cmp.Or(ref.Namespace, "default") == name
		switch {
		case ref == NamespaceRef(name):
			level := object.String("metadata", "labels", EnforceLabel)
			defines, g.Labelled = true, level != "" && level == namespace.String("metadata", "labels", EnforceLabel)
		case ref.Kind == "ServiceAccount" && here && ref.Name != "default":
			accounts = append(accounts, "ServiceAccount/"+regexp.QuoteMeta(ref.Name))
		case mayRunPods(ref):
			runsAnywhere, runsHere = true, runsHere || here
			if here && exceeds(object) {
				pods = append(pods, podsOf(ref))
			}
		}
	}
	// What an operator will run cannot be read from its manifests.
	operates := runsHere && slices.ContainsFunc(a, letsMakePods)
	if operates {
		pods = append(pods, accounts...)
	}
	// A chart's namespace may be in an earlier stage than its operator.
	isAddons := (defines && runsAnywhere) || (operates && namespace.Get("metadata", "labels", managedLabel) != nil)
	g.Whole, g.Pods = isAddons && !builtin.IsNamespace(name), anyOf(pods)
	return g
}

func groupOf(ref sdk.Ref) string { return ref.APIVersion[:max(0, strings.Index(ref.APIVersion, "/"))] }

func isCustom(ref sdk.Ref) bool {
	group := groupOf(ref)
	return strings.Contains(group, ".") && (!strings.HasSuffix(group, ".k8s.io") || strings.HasSuffix(group, ".x-k8s.io"))
}

func mayRunPods(ref sdk.Ref) bool {
	return isCustom(ref) ||
		among("Pod ReplicationController ReplicaSet Deployment DaemonSet StatefulSet Job CronJob", ref.Kind)
}

// podsOf returns a pattern of [Grant.Pods].
func podsOf(ref sdk.Ref) string {
	name := regexp.QuoteMeta(ref.Name)
	switch {
	case isCustom(ref): // operators name what they make after the resource
		return `\w+/(.+-)?` + name + "(-.+)?"
	case ref.Kind == "Deployment":
		return "ReplicaSet/" + name + "-[a-z0-9]+"
	case ref.Kind == "CronJob":
		return "Job/" + name + "-[0-9]+"
	}
	return ref.Kind + "/" + name
}

func letsMakePods(object sdk.Object) bool {
	has := func(words []string, list string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return word == "*" || among(list, word) })
	}
	if groupOf(object.Ref()) != "rbac.authorization.k8s.io" {
		return false
	}
	return among("cluster-admin admin edit", object.String("roleRef", "name")) ||
		slices.ContainsFunc(object.Objects("rules"), func(rule sdk.Object) bool {
			return has(rule.Strings("verbs"), "create") &&
				has(rule.Strings("resources"), "pods replicasets deployments daemonsets statefulsets jobs cronjobs")
		})
}
