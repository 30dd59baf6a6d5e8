package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk"
)

// source is the place in a file that a value came from.
type source struct {
	file string
	node *yaml.Node
	// linesBefore is how many of the file's lines precede the node's document.
	linesBefore int
}

func (s source) at() position { return position{s.file, s.linesBefore + s.node.Line} }

func (s source) child(node *yaml.Node) source {
	s.node = node
	return s
}

// field follows keys for as long as they are written out.
func (s source) field(path ...string) source {
	for _, key := range path {
		for i := 0; s.node.Kind == yaml.MappingNode && i < len(s.node.Content); i += 2 {
			if s.node.Content[i].Value == key {
				s.node = s.node.Content[i+1]
				break
			}
		}
	}
	return s
}

func (s source) item(index int) source {
	if s.node.Kind == yaml.SequenceNode && index < len(s.node.Content) {
		s.node = s.node.Content[index]
	}
	return s
}

var typeName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9./-]*[A-Za-z0-9])?$`)

// checkObject finds what keeps an object from being named. The API server validates the rest.
func checkObject(from source, object sdk.Object) error {
	if strings.HasPrefix(object.String("apiVersion"), "kustomize.config.k8s.io/") {
		return from.at().errorf(`a kustomization is not applied; put the output of "kubectl kustomize" here instead`)
	}
	for _, key := range []string{"apiVersion", "kind"} {
		if text := object.String(key); text != "" && !typeName.MatchString(text) {
			return from.field(key).at().errorf("%q is not a valid %s; look for an extra or non-ASCII character", text, key)
		}
	}
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}} {
		if value := object.Get(path...); value == nil || value == "" {
			return from.at().errorf("the object has no %s%s", strings.Join(path, "."), whyMissing(object))
		}
	}
	texts := [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}}
	for _, table := range []string{"labels", "annotations"} {
		for _, key := range slices.Sorted(maps.Keys(object.Object("metadata", table))) {
			texts = append(texts, []string{"metadata", table, key})
		}
	}
	for _, path := range texts {
		value := object.Get(path...)
		if _, isText := value.(string); !isText && value != nil {
			return from.field(path...).at().errorf("%s must be text; put its value in quotes", strings.Join(path, "."))
		}
	}
	return nil
}

func whyMissing(object sdk.Object) string {
	if object.String("metadata", "generateName") != "" {
		return "; generateName cannot be used, because the object must be found again"
	}
	if object["items"] != nil {
		return `; if it is a list, its kind must be "List"`
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if strings.Contains(key, "\u00a0") {
			return noBreakAdvice
		}
	}
	return ""
}
