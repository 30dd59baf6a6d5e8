package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk/textfile"
)

// readDocuments returns the top node of each document.
func readDocuments(name string, text []byte) ([]*yaml.Node, error) {
	if valueMarks(text) > MaxValues {
		return nil, fmt.Errorf("%s: the file holds more than the limit of %d values; split it", name, MaxValues)
	}
	var jsonErr error
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		var documents []*yaml.Node
		if documents, jsonErr = readJSON(name, text); jsonErr == nil {
			return documents, nil
		}
	}
	documents, err := readYAML(text)
	switch {
	case err == nil:
		return documents, nil
	case jsonErr != nil && strings.EqualFold(path.Ext(name), ".json"):
		return nil, jsonErr
	}
	return nil, syntaxError(name, text, err)
}

// valueMarks bounds the size of the syntax tree before it is built: every value
// but a document's first comes with one of these.
func valueMarks(text []byte) int {
	count := 0
	for _, mark := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n"} {
		count += bytes.Count(text, []byte(mark))
	}
	return count
}

func readYAML(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// searchLimit keeps the search for an error's line, some twenty parses, quick.
const searchLimit = 1 << 20

// syntaxError finds the line at fault. The parser names where the enclosing
// block starts, which may be hundreds of lines earlier, so this looks for the
// shortest beginning of the file that fails in the same way.
func syntaxError(name string, text []byte, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // absent on the first line
	lines := bytes.SplitAfter(text, []byte("\n"))
	if bytes.HasPrefix(text, []byte("//")) || bytes.HasPrefix(text, []byte("/*")) {
		line = 1 // such a comment is taken for text that runs on
	} else if len(text) <= searchLimit {
		line = 1 + sort.Search(len(lines)-1, func(last int) bool {
			_, again := readYAML(bytes.Join(lines[:last+1], nil))
			return again != nil && again.Error() == err.Error()
		})
	}
	line = min(max(line, 1), textfile.Line(text, len(text)))
	cause := parts[2]
	if strings.HasPrefix(cause, "unknown anchor") { // the name may be a password that starts with a star
		cause = `an alias has no anchor; put text that starts with "*" in quotes`
	}
	advice := syntaxAdvice(string(lines[line-1]), string(lines[max(line-2, 0)]))
	return position{name, line}.errorf("not valid YAML: %s%s", cause, advice)
}

const noBreakAdvice = "; there are no-break spaces here, so retype them as plain ones"

// syntaxAdvice also looks at the line before, since a key that runs on fails only at the next.
func syntaxAdvice(line, before string) string {
	content := strings.TrimLeft(line, " \t")
	either := func(start string) bool {
		return strings.HasPrefix(content, start) || strings.HasPrefix(strings.TrimSpace(before), start)
	}
	switch {
	case strings.Contains(line[:len(line)-len(content)], "\t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(before+line, "\u00a0"):
		return noBreakAdvice
	case strings.Contains(line, "{{"):
		return "; if this is a template, render it first"
	case either("```"):
		return "; remove the lines with Markdown's ```"
	case either("//"), either("/*"):
		return `; a comment starts with "#"`
	case either("%YAML"):
		return "; remove the %YAML line, as Kubernetes reads only YAML 1.1"
	}
	return ""
}
