package manifest

import (
	"math"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "sigs.k8s.io/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// document is one of a file's. Its syntax tree gives only positions and limits.
type document struct {
	source
	text   []byte
	isJSON bool
}

// value reads the document with the libraries that kubectl uses.
func (d document) value() (value any, err error) {
	if err := d.checkValues(); err != nil {
		return nil, err
	}
	data := d.text
	if !d.isJSON {
		data, err = kubeyaml.YAMLToJSON(d.text)
	}
	if err == nil {
		err = kubejson.UnmarshalCaseSensitivePreserveInts(data, &value)
	}
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ", key:") // the value follows, and may be a password
		return nil, d.at().errorf("kubectl cannot read this either: %s", strings.TrimPrefix(cause, "yaml: "))
	}
	return value, nil
}

// checkValues finds what kubectl would refuse without a line, or drop silently.
func (s source) checkValues() error {
	switch node := s.node; {
	case node.Kind == yaml.MappingNode:
		if err := s.checkKeys(); err != nil {
			return err
		}
	case node.Kind == yaml.ScalarNode && (node.Tag == "!!float" || node.Style&yaml.TaggedStyle != 0):
		var value any
		if node.Decode(&value) != nil && (node.Tag != "!!bool" || !isOldBoolean(node.Value)) {
			return s.at().errorf("the value is not a valid %s", node.Tag)
		}
		if number, ok := value.(float64); ok && (math.IsInf(number, 0) || math.IsNaN(number)) {
			return s.at().errorf("Kubernetes has no such number; if it is text, put it in quotes")
		}
	}
	for _, child := range s.node.Content {
		if err := s.child(child).checkValues(); err != nil {
			return err
		}
	}
	return nil
}

func (s source) checkKeys() error {
	earlier := map[string][]*yaml.Node{}
	for pair := range slices.Chunk(s.node.Content, 2) {
		key, at := pair[0], s.child(pair[0]).at()
		switch first := earlier[key.Value]; {
		case key.Kind == yaml.AliasNode, key.Tag == "!!merge":
		case key.Kind != yaml.ScalarNode, key.Tag == "!!null":
			return at.errorf("a key must be text; if this is a template, render it first")
		case first != nil && !sameValue(first[1], pair[1]):
			// kubectl keeps the last, which hides a whole object when a "---" is missing.
			return at.errorf(`key %q is already set on line %d; remove one, or put "---" between two objects`,
				key.Value, s.child(first[0]).at().line)
		default:
			earlier[key.Value] = pair
		}
	}
	return nil
}

func sameValue(a, b *yaml.Node) bool {
	var first, second any
	return a.Decode(&first) == nil && b.Decode(&second) == nil && reflect.DeepEqual(first, second)
}

// isOldBoolean knows the words that are booleans in YAML 1.1 and text in 1.2.
func isOldBoolean(word string) bool {
	return slices.Contains(strings.Fields("y Y yes Yes YES on On ON n N no No NO off Off OFF"), word)
}
