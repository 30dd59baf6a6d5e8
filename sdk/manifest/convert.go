package manifest

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// converter turns a file's syntax trees into values by kubectl's rules, which
// are those of YAML 1.1 squeezed into JSON.
type converter struct {
	file string
	// values and bytes count what has been made so far.
	values, bytes int
}

func (c *converter) at(node *yaml.Node) position { return position{c.file, node.Line} }

func (c *converter) convert(node *yaml.Node, depth int) (any, error) {
	c.bytes += len(node.Value)
	switch {
	case depth > MaxDepth:
		return nil, c.at(node).errorf("values are nested deeper than the limit of %d", MaxDepth)
	case c.values > MaxValues, c.bytes > int(MaxFileSize):
		return nil, c.at(node).errorf("aliases expand the file beyond the limit of %d values or %s", MaxValues, MaxFileSize)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias, depth)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		return c.sequence(node, depth)
	default:
		return c.scalar(node)
	}
}

func (c *converter) sequence(node *yaml.Node, depth int) ([]any, error) {
	items := make([]any, len(node.Content))
	c.values += len(items)
	for i, child := range node.Content {
		var err error
		if items[i], err = c.convert(child, depth+1); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields, lines := map[string]any{}, map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		c.values++
		value, err := c.convert(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		if pair[0].Tag == "!!merge" {
			if !mergeInto(fields, value) {
				return nil, c.at(pair[0]).errorf(`"<<" takes a mapping or a list of mappings`)
			}
			continue
		}
		key, err := c.key(pair[0], depth)
		if err != nil {
			return nil, err
		}
		// kubectl keeps the last, which hides a whole object when a "---" is missing.
		if first, twice := lines[key]; twice && !reflect.DeepEqual(fields[key], value) {
			return nil, c.at(pair[0]).errorf(`key %q is already set on line %d; remove one, or put "---" between two objects`, key, first)
		}
		fields[key], lines[key] = value, pair[0].Line
	}
	return fields, nil
}

// mergeInto overwrites keys that came before the "<<", as kubectl does.
func mergeInto(fields map[string]any, value any) bool {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for _, source := range slices.Backward(sources) {
		merged, ok := source.(map[string]any)
		if !ok {
			return false
		}
		maps.Copy(fields, merged)
	}
	return true
}

func (c *converter) key(node *yaml.Node, depth int) (string, error) {
	value, err := c.convert(node, depth+1)
	if err != nil {
		return "", err
	}
	switch key := value.(type) {
	case string:
		return key, nil
	case bool:
		return strconv.FormatBool(key), nil
	case int64:
		return strconv.FormatInt(key, 10), nil
	case float64:
		return strconv.FormatFloat(key, 'g', -1, 32), nil
	}
	return "", c.at(node).errorf("a key must be text; if this is a template, render it first")
}

func (c *converter) scalar(node *yaml.Node) (any, error) {
	tag := node.ShortTag()
	if truth, ok := oldBoolean(node.Value); ok && (node.Style == 0 || tag == "!!bool") {
		return truth, nil
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float", "!!binary"}, tag) {
		return node.Value, nil // timestamps too: JSON has none
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, c.at(node).errorf("the value is not a valid %s", tag)
	}
	switch value := value.(type) {
	case string:
		return strings.ToValidUTF8(value, "\ufffd"), nil
	case int:
		return int64(value), nil
	case uint64:
		return float64(value), nil
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return nil, c.at(node).errorf("Kubernetes has no such number; if it is text, put it in quotes")
		}
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return int64(value), nil
		}
	}
	return value, nil
}

// oldBoolean reads the words that are booleans in YAML 1.1 and text in 1.2.
func oldBoolean(word string) (truth, ok bool) {
	switch word {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}
