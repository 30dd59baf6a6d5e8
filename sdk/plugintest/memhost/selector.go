package memhost

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// requirement is one term of a selector. With no values it asks for presence.
type requirement struct {
	key     string
	values  []string
	negated bool
}

func (r requirement) matches(value string, present bool) bool {
	return (present && (r.values == nil || slices.Contains(r.values, value))) != r.negated
}

func compile(query sdk.Query) (matches func(sdk.Object) bool, err error) {
	labels, err := parseSelector(query.Labels)
	if err != nil {
		return nil, err
	}
	fields, err := parseSelector(query.Fields)
	if err != nil {
		return nil, err
	}
	want := keyOf(sdk.Ref{APIVersion: query.APIVersion, Kind: query.Kind, Namespace: query.Namespace})
	return func(object sdk.Object) bool {
		have := keyOf(object.Ref())
		inNamespace := query.Namespace == "" || have.namespace == want.namespace
		match := have.group == want.group && have.kind == want.kind && inNamespace
		for _, r := range labels {
			value, present := object.Get("metadata", "labels", r.key).(string)
			match = match && r.matches(value, present)
		}
		for _, r := range fields {
			match = match && r.matches(show(object.Get(strings.Split(r.key, ".")...)), true)
		}
		return match
	}, nil
}

// selectorTerm matches "!KEY", or "KEY" and perhaps a comparison or a set.
var selectorTerm = regexp.MustCompile(`^\s*(?:!\s*([\w./-]+)|([\w./-]+)` +
	`(?:\s*(==?|!=)\s*([^\s,=]*)|\s+(in|notin)\s*\(([^)]*)\))?)\s*(?:,|$)`)

func parseSelector(selector string) ([]requirement, error) {
	var requirements []requirement
	for rest := strings.TrimSpace(selector); rest != ""; {
		match := selectorTerm.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("selector %q cannot be read from %q on", selector, rest)
		}
		rest = rest[len(match[0]):]
		absent, key, comparison, value, membership, set := match[1], match[2], match[3], match[4], match[5], match[6]
		r := requirement{key: absent + key, negated: absent != "" || comparison == "!=" || membership == "notin"}
		if comparison != "" || membership != "" {
			r.values = strings.Split(strings.ReplaceAll(value+set, " ", ""), ",")
		}
		requirements = append(requirements, r)
	}
	return requirements, nil
}

// show writes a value as kubectl would; an absent one is empty.
func show(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}
