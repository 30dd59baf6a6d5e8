package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// DefaultSource is the source of a value that no file or variable sets.
const DefaultSource = "default"

// maxReported keeps a file that is no config at all from flooding the status.
const maxReported = 50

// layers go from lowest to highest. A variable is a file with no lines.
type layers []*tomlfile.File

func (l layers) merged() sdk.Object {
	merged := sdk.Object{}
	for _, layer := range l {
		merged.Merge(layer.Table)
	}
	return merged
}

// setter returns the index of the layer that set a key, or else the nearest table above it.
func (l layers) setter(merged sdk.Object, path []string) int {
	depth := reach(map[string]any(merged), path)
	for i, layer := range slices.Backward(l) {
		if reach(layer.Table, path) >= depth {
			return i
		}
	}
	return 0
}

// reach counts the steps of a path that exist in a value.
func reach(value any, path []string) int {
	for depth, step := range path {
		switch container := value.(type) {
		case map[string]any:
			value = container[step]
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(container) {
				return depth
			}
			value = container[index]
		default:
			return depth
		}
		if value == nil {
			return depth
		}
	}
	return len(path)
}

// Locate formats the problems of a table, such as {"plugins", "longhorn"}, as
// lines of "file:line: key: message", in the order of the files. Each names the
// layer that set the key. With no problems it returns nil.
func (c *Config) Locate(table []string, problems sdk.Problems) error {
	type finding struct {
		layer, line int
		text        string
	}
	var findings []finding
	merged := c.layers.merged()
	for _, problem := range problems {
		path := slices.Concat(table, problem.Path)
		index := c.layers.setter(merged, path)
		layer := c.layers[index]
		if name := c.pendingSetter(path); name != "" {
			index, layer = len(c.layers), &tomlfile.File{Name: name}
		}
		text := layer.Explain(path, withHostKeyAdvice(path, problem.Message))
		findings = append(findings, finding{index, layer.Line(path), text})
	}
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Or(a.layer-b.layer, a.line-b.line) })
	var lines []error
	for i, f := range findings {
		if i == maxReported {
			lines = append(lines, fmt.Errorf("and %d more mistakes", len(findings)-i))
			break
		}
		lines = append(lines, errors.New(f.text))
	}
	return errors.Join(lines...)
}

// withHostKeyAdvice suggests what a plugin cannot, since it never sees the host's keys.
func withHostKeyAdvice(path []string, message string) string {
	lacksAdvice := strings.HasPrefix(message, "unknown key") && !strings.Contains(message, "did you mean")
	if len(path) != 3 || path[0] != pluginsTable || !lacksAdvice {
		return message
	}
	if nearest := settings.Nearest(path[2], hostKeyNames()); nearest != "" {
		return fmt.Sprintf("unknown key; did you mean %q?", nearest)
	}
	return message
}
