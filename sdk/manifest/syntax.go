package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"path"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk/private/textfile"
)

// readDocuments calls use with one document after another, so that a large file's
// syntax trees are never in memory together.
func readDocuments(name string, text []byte, use func(document) error) error {
	var jsonErr error
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && !tooManyValues(text) {
		var documents []document
		if documents, jsonErr = readJSON(name, text); jsonErr == nil {
			for _, d := range documents {
				if err := use(d); err != nil {
					return err
				}
			}
			return nil
		}
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n') // as kubectl does, and so a last "|" block ends in one
	}
	for linesBefore, part := range splitYAML(text) {
		if tooManyValues(part) {
			return position{name, linesBefore + 1}.errorf(
				"the document contains more than the limit of %d values; split it", MaxValues)
		}
		nodes, err := readYAML(part)
		switch {
		case err != nil && jsonErr != nil && strings.EqualFold(path.Ext(name), ".json"):
			return jsonErr
		case err != nil:
			return syntaxError(position{name, linesBefore}, part, err)
		case len(nodes) > 1:
			return position{name, linesBefore + nodes[1].Line}.errorf(
				`kubectl would not read this; put "---" before it`)
		case len(nodes) == 1:
			if err := use(document{source: source{name, nodes[0], linesBefore}, text: part}); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitYAML cuts before each line that starts with "---", as kubectl does, and
// gives each part with the number of lines before it.
func splitYAML(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for linesBefore := 0; len(text) > 0; {
			part := text
			if i := bytes.Index(text, []byte("\n---")); i >= 0 {
				part = text[:i+1]
			}
			if !yield(linesBefore, part) {
				return
			}
			linesBefore, text = linesBefore+bytes.Count(part, []byte("\n")), text[len(part):]
		}
	}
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
func syntaxError(before position, text []byte, err error) error {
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
	line = min(max(line, 1), textfile.Line(text, len(text)-1))
	cause := parts[2]
	if strings.HasPrefix(cause, "unknown anchor") { // the name may be a password that starts with a star
		cause = `an alias has no anchor in its document; put text that starts with "*" in quotes`
	}
	advice := syntaxAdvice(string(lines[line-1]), string(lines[max(line-2, 0)]))
	return position{before.file, before.line + line}.errorf("not valid YAML: %s%s", cause, advice)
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
		return "; remove the %YAML line, which kubectl does not take"
	}
	return ""
}
