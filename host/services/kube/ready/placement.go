package ready

import (
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

// fits reports whether a DaemonSet with this pod spec is meant for a node.
func fits(spec, node sdk.Object) bool {
	for key := range spec.Object("nodeSelector") {
		if node.Get("metadata", "labels", key) != spec.String("nodeSelector", key) {
			return false
		}
	}
	if name := spec.String("nodeName"); name != "" && name != node.Ref().Name {
		return false
	}
	return affinityAllows(spec, node) && !slices.ContainsFunc(node.Objects("spec", "taints"), func(taint sdk.Object) bool {
		return repels(taint, spec)
	})
}

func affinityAllows(spec, node sdk.Object) bool {
	required := spec.Object("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
	terms := required.Objects("nodeSelectorTerms")
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term sdk.Object) bool {
		onLabels, onFields := term.Objects("matchExpressions"), term.Objects("matchFields")
		return len(onLabels)+len(onFields) > 0 &&
			meetsAll(node.Object("metadata", "labels"), onLabels) &&
			meetsAll(sdk.Object{"metadata.name": node.Ref().Name}, onFields)
	})
}

func meetsAll(values sdk.Object, requirements []sdk.Object) bool {
	return !slices.ContainsFunc(requirements, func(requirement sdk.Object) bool { return !meets(values, requirement) })
}

func meets(values, requirement sdk.Object) bool {
	value, present := values[requirement.String("key")].(string)
	listed := requirement.Strings("values")
	switch operator := requirement.String("operator"); operator {
	case "In", "NotIn":
		return (present && slices.Contains(listed, value)) == (operator == "In")
	case "Exists", "DoesNotExist":
		return present == (operator == "Exists")
	default:
		number, badValue := strconv.ParseInt(value, 10, 64)
		bound, badBound := strconv.ParseInt(strings.Join(listed, ","), 10, 64)
		return badValue == nil && badBound == nil &&
			((operator == "Gt" && number > bound) || (operator == "Lt" && number < bound))
	}
}

// repels reports whether a taint keeps the pod away. It ignores those of
// a node's passing state: a node that is not ready yet still needs its pod.
func repels(taint, spec sdk.Object) bool {
	key, effect := taint.String("key"), taint.String("effect")
	if effect == "PreferNoSchedule" || nodetaint.Passing(key) {
		return false
	}
	return !slices.ContainsFunc(spec.Objects("tolerations"), func(toleration sdk.Object) bool {
		return slices.Contains([]string{"", effect}, toleration.String("effect")) &&
			slices.Contains([]string{"", key}, toleration.String("key")) &&
			(toleration.String("operator") == "Exists" || toleration.String("value") == taint.String("value"))
	})
}
