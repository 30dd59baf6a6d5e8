package manifests

import (
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Where Kubernetes takes a number or a boolean only in quotes.
var (
	// textParent matches the tables and lists that contain nothing else.
	textParent = regexp.MustCompile(`^(\w*[lL]abels|\w*[aA]nnotations|\w*[sS]elector|data|stringData|` +
		`args|command|values|parameters|volumeAttributes|mountOptions|options)$`)
	// textField matches single fields.
	textField = regexp.MustCompile(`^(\w*[nN]ame|\w*[pP]ath|\w*[kK]ey|value|prefix|host|subdomain|workingDir|service)$`)
)

// schemas are the schemas of a folder's CRDs, by apiVersion and kind.
type schemas map[sdk.Ref]sdk.Object

// wantsText says whether the field at a path of an object takes only text.
func (all schemas) wantsText(ref sdk.Ref, path []string) bool {
	schema := all[sdk.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind}]
	for _, key := range path {
		switch {
		case schema.String("type") == "array":
			schema = schema.Object("items")
		case schema.Get("properties", key) != nil:
			schema = schema.Object("properties", key)
		default:
			schema = schema.Object("additionalProperties")
		}
	}
	if declared := schema.String("type"); declared != "" || schema.Bool("x-kubernetes-int-or-string") {
		return declared == "string"
	}
	if len(path) < 2 {
		return false // such as a PriorityClass's value
	}
	parent, field := path[len(path)-2], path[len(path)-1]
	group, _, _ := strings.Cut(ref.APIVersion, "/")
	if strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") {
		return customWantsText(path)
	}
	if slices.Contains(path, "policies") || slices.Contains(path, "onExitCodes") {
		return false // an autoscaler's values and a Job's are numbers
	}
	return textParent.MatchString(parent) || textField.MatchString(field)
}

// customWantsText knows the parts of a custom resource that are commonly Kubernetes' own types.
func customWantsText(path []string) bool {
	within := func(keys ...string) bool {
		return slices.ContainsFunc(path, func(key string) bool { return slices.Contains(keys, key) })
	}
	return path[0] == "data" || path[len(path)-2] == "selector" ||
		within("stringData", "env", "args", "command", "labels", "annotations") ||
		within("matchLabels", "matchExpressions", "nodeSelector")
}
