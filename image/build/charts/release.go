package charts

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	kubejson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

var (
	documentStart = regexp.MustCompile(`(?m)^---([ \t].*)?\r?$`)
	sourceComment = regexp.MustCompile(`\A\s*# Source: (.*)`)
	// crdsFolder matches the files that Helm installs before anything else.
	crdsFolder = regexp.MustCompile(`^[^/]+(/charts/[^/]+)*/crds/`)
)

// release is what helm rendered, sorted by when Helm would install it.
type release struct {
	namespace string
	// prerequisites come before the first hook.
	prerequisites, ordinary []sdk.Object
	pre, post               []sdk.Object
	// dropped describes the hooks that are left out.
	dropped []string
}

// read takes the documents one by one, and accepts what Helm does: a key may
// be repeated, and two hooks may be one object.
func (r *release) read(output string) error {
	source := ""
	for _, document := range documentStart.Split(output, -1) {
		if match := sourceComment.FindStringSubmatch(document); match != nil {
			source = match[1]
		}
		object, err := decode(document)
		if err != nil {
			return fmt.Errorf("%s does not render as Kubernetes objects: %w", source, err)
		}
		r.add(object, source)
	}
	return nil
}

func decode(document string) (object sdk.Object, err error) {
	text, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		return nil, err
	}
	err = kubejson.UnmarshalCaseSensitivePreserveInts(text, &object)
	return object, err
}

func (r *release) add(object sdk.Object, source string) {
	if _, isList := object["items"]; isList && strings.HasSuffix(object.String("kind"), "List") {
		for _, item := range object.Objects("items") {
			r.add(item, source)
		}
		return
	}
	isOwnNamespace := object.String("kind") == "Namespace" && object.Ref().Name == r.namespace
	switch {
	case len(object) == 0:
	case object.String("metadata", "annotations", hookAnnotation) != "" && !crdsFolder.MatchString(source):
		r.addHook(object)
	case isOwnNamespace || crdsFolder.MatchString(source):
		// Two subcharts may bring one CRD; Helm keeps the first.
		if !slices.ContainsFunc(r.prerequisites, sameAs(object)) {
			r.prerequisites = append(r.prerequisites, object)
		}
	default:
		r.ordinary = append(r.ordinary, object)
	}
}

func sameAs(object sdk.Object) func(sdk.Object) bool {
	return func(other sdk.Object) bool { return other.Ref() == object.Ref() }
}

// placeInNamespace does what helm install would, and helm template does not.
// The host drops a namespace from the cluster-wide kinds that are not known here.
func (r *release) placeInNamespace() {
	all := slices.Concat(r.prerequisites, r.pre, r.ordinary, r.post)
	for _, object := range all {
		if ref := object.Ref(); !builtin.IsClusterScoped(ref) {
			object.Set(cmp.Or(ref.Namespace, r.namespace), "metadata", "namespace")
		}
	}
	namespace := sdk.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": sdk.Object{"name": r.namespace}}
	if !slices.ContainsFunc(all, sameAs(namespace)) && !builtin.IsNamespace(r.namespace) {
		r.prerequisites = append(r.prerequisites, namespace)
	}
}
