package preflight

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

const (
	maxMessage = 400
	// maxSearched bounds the objects in which a fault is looked for by leaving fields out.
	maxSearched = 64 << 10
)

// fault is what the server has against an object. Path leads as near to it as the object has fields.
type fault struct {
	Path    []string
	Message string
}

var (
	// schemaFault is one line of "failed to create typed patch object".
	schemaFault = regexp.MustCompile(`(?m)(?:^  |\): )(\..*?): ` +
		`(field not declared in schema|expected .*|duplicate entries .*|element \d+: .*)$`)
	unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)
	goValue      = regexp.MustCompile(`, got .*`)
	conversion   = regexp.MustCompile(`^failed to convert new object .*Kind=\w+: `)
	quotedText   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// faultsOf makes a dry run.
func (c *cluster) faultsOf(ctx context.Context, object sdk.Object) ([]fault, error) {
	status, err := c.dryRun(ctx, object)
	faults := parseFaults(object, status)
	if len(faults) == 1 && faults[0].Path == nil && status.Code != http.StatusForbidden && status.Details == nil {
		if data, _ := json.Marshal(object); len(data) < maxSearched { // it came as JSON
			faults[0].Path, err = c.search(ctx, object, nil, status.Message)
		}
	}
	return faults, err
}

// search finds the field that a refusal does not name, as that of a malformed
// quantity does not: the deepest one without which the refusal is another.
func (c *cluster) search(ctx context.Context, object sdk.Object, at []string, refusal string) ([]string, error) {
	for _, step := range childKeys(valueAt(object, at)) {
		path := append(slices.Clip(at), step)
		if slices.Contains([]string{"apiVersion", "kind", "metadata"}, path[0]) {
			continue
		}
		without := object.Clone()
		removeAt(without, path)
		status, err := c.dryRun(ctx, without)
		if err != nil {
			return nil, err
		}
		if status == nil || (status.Message != refusal && !schemaFault.MatchString(status.Message)) {
			return c.search(ctx, object, path, refusal)
		}
	}
	return at, nil
}

func parseFaults(object sdk.Object, status *metav1.Status) (faults []fault) {
	if status == nil {
		return nil
	}
	add := func(field, message string) {
		if api.IsSecret(object.Ref()) {
			message = quotedText.ReplaceAllString(message, "(withheld)")
		}
		path, rest := resolve(object, field)
		if rest = strings.Trim(rest, ".[]"); rest != "" {
			message = rest + ": " + message
		}
		if len(message) > maxMessage {
			message = strings.ToValidUTF8(message[:maxMessage/2]+" … "+message[len(message)-maxMessage/2:], "")
		}
		faults = append(faults, fault{path, message})
	}
	for _, match := range schemaFault.FindAllStringSubmatch(status.Message, -1) {
		add(match[1], withAdvice(goValue.ReplaceAllString(match[2], "")))
	}
	for _, match := range unknownField.FindAllStringSubmatch(status.Message, -1) {
		add(match[1], "unknown field")
	}
	if len(faults) == 0 && status.Reason == metav1.StatusReasonInvalid && status.Details != nil {
		for _, cause := range status.Details.Causes {
			if !strings.Contains(cause.Message, "some validation rules were not checked") {
				add(strings.TrimPrefix(cause.Field, "<nil>"), cause.Message)
			}
		}
	}
	if len(faults) == 0 {
		add("", conversion.ReplaceAllString(status.Message, ""))
	}
	return faults
}

func withAdvice(message string) string {
	switch message {
	case "field not declared in schema":
		return "unknown field; check its spelling and indentation"
	case "expected string":
		return message + "; put the value in quotes"
	case "expected numeric (int or float)", "expected boolean":
		return message + "; write it without quotes"
	}
	return message
}
