package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk/private/textfile"
)

// jsonReader turns JSON into YAML's syntax tree, so that both get the same
// checks. The YAML parser refuses some JSON, such as escaped surrogate pairs.
type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	// line is the one that offset is on.
	offset, line int
}

func readJSON(name string, text []byte) ([]document, error) {
	r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.decoder.UseNumber() // a node's value is text
	var documents []document
	for len(bytes.TrimLeft(text[r.offset:], " \t\n")) > 0 {
		start := r.offset
		node, err := r.value(0)
		if err == nil && node.Kind != yaml.MappingNode {
			err = errors.New("expected an object")
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, position{name, textfile.Line(text, int(r.decoder.InputOffset()))}.errorf("not valid JSON: %v", err)
		}
		from := source{file: name, node: node}
		documents = append(documents, document{source: from, text: text[start:r.offset], isJSON: true})
	}
	return documents, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := int(r.decoder.InputOffset())
	r.line += bytes.Count(r.text[r.offset:end], []byte("\n"))
	r.offset = end
	return token, err
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("values are nested deeper than the limit of %d", maxDepth)
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Style = yaml.DoubleQuotedStyle
	case json.Delim:
		node.Kind, node.Value = yaml.MappingNode, ""
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
		return node, r.content(node, depth)
	}
	return node, nil
}

func (r *jsonReader) content(node *yaml.Node, depth int) error {
	for r.decoder.More() {
		child, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := r.token()
	return err
}
