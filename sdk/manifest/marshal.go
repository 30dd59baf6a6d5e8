package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk"
)

// Marshal writes objects as YAML documents with sorted keys. Text stays text
// under both YAML 1.1 and 1.2, and the objects need not have a kind or name.
func Marshal(objects ...sdk.Object) ([]byte, error) {
	var out bytes.Buffer
	for i, object := range objects {
		if i > 0 {
			out.WriteString("---\n")
		}
		if err := writeDocument(&out, object); err != nil {
			return nil, fmt.Errorf("write %s as YAML: %w", object.Ref(), err)
		}
	}
	return out.Bytes(), nil
}

// writeDocument goes through JSON, so that json tags and numbers mean what they do in the API.
func writeDocument(out *bytes.Buffer, object sdk.Object) error {
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	documents, err := readJSON("object", data)
	if err != nil {
		return err
	}
	unquote(documents[0].node)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(documents[0].node); err != nil {
		return err
	}
	return encoder.Close()
}

var (
	plainText = regexp.MustCompile(`^(--)?[A-Za-z/][\w./:=,@-]*$`)
	blockText = regexp.MustCompile(`^[!-~][ -~]*\n[ -~\n]*$`)
)

// unquote drops the quotes from text that is sure to be read back the same.
func unquote(node *yaml.Node) {
	for _, child := range node.Content {
		unquote(child)
	}
	if node.Style != yaml.DoubleQuotedStyle {
		return
	}
	bare := yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
	if plainText.MatchString(node.Value) && !isOldBoolean(node.Value) && bare.ShortTag() == "!!str" {
		node.Style = 0
	} else if blockText.MatchString(node.Value) && !strings.HasSuffix(node.Value, "\n\n") {
		node.Style = yaml.LiteralStyle
	}
}
