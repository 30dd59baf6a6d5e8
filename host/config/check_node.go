package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

const (
	// maxNodeName is that of a label's value, since the kubelet puts the name in one.
	maxNodeName    = 63
	maxAnnotations = 256 << 10
	labelRule      = `at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`
)

var (
	labelText     = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	placeholder   = regexp.MustCompile(`\{[^{}]*\}`)
	interfaceName = regexp.MustCompile(`^[!-.0-~]{1,15}$`)
)

func (c *checker) node(node nodeTable) {
	if node.Name != "" {
		c.report(key{"node", "name"}, checkNodeName(node.Name))
	}
	if node.Interface != "" && !interfaceName.MatchString(node.Interface) {
		c.fail(key{"node", "interface"}, `%q is not the name of a network interface, such as "eth0"`, node.Interface)
	}
	for _, name := range slices.Sorted(maps.Keys(node.Labels)) {
		c.report(key{"node", "labels", name}, checkLabel(name, node.Labels[name]))
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(node.Annotations)) {
		c.report(key{"node", "annotations", name}, checkLabel(strings.ToLower(name), ""))
		size += len(name) + len(node.Annotations[name])
	}
	if size > maxAnnotations {
		c.fail(key{"node", "annotations"}, "Kubernetes allows an object 256KiB of annotations")
	}
	for i, t := range node.Taints {
		same := func(other taint) bool { return other.Key == t.Key && other.Effect == t.Effect }
		if t.Key != "" && slices.ContainsFunc(node.Taints[:i], same) {
			c.fail(key{"node", "taints", strconv.Itoa(i)}, "an earlier taint has the same key and effect; remove one")
		}
	}
}

func (c *checker) report(at key, err error) {
	if err != nil {
		c.fail(at, "%v", err)
	}
}

func checkNodeName(name string) error {
	// A MAC address gives twelve digits; a serial number gives at least one.
	sample := strings.NewReplacer("{mac}", "000000000000", "{serial}", "0").Replace(name)
	switch unknown := placeholder.FindString(sample); {
	case unknown != "":
		return fmt.Errorf("%s is not a placeholder; use {mac} or {serial}", unknown)
	case len(sample) > maxNodeName:
		return fmt.Errorf("the name comes to more than %d characters", maxNodeName)
	case !isDNSName(sample):
		return fmt.Errorf("%q is not a node's name: use %s, with dots between parts and a letter or digit at each end",
			name, nameRule)
	}
	return nil
}

func checkLabel(name, value string) error {
	if prefix, rest, prefixed := strings.Cut(name, "/"); prefixed {
		if !isDNSName(prefix) {
			return errors.New(`the key's part before "/" must be a DNS name in lower case`)
		}
		name = rest
	}
	if !labelText.MatchString(name) {
		return errors.New("the key must be an optional DNS-NAME/ and then " + labelRule)
	}
	if value != "" && !labelText.MatchString(value) {
		return fmt.Errorf("the value %q must be %s", value, labelRule)
	}
	return nil
}

// taint is written as kubectl takes it.
type taint sdk.Taint

func (t *taint) UnmarshalText(text []byte) error {
	pair, effect, hasEffect := strings.Cut(string(text), ":")
	if !hasEffect {
		return fmt.Errorf(`%q is not KEY=VALUE:EFFECT or KEY:EFFECT, such as "dedicated=storage:NoSchedule"`, text)
	}
	if effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}; !slices.Contains(effects, effect) {
		return fmt.Errorf("the effect %q is not one of %s", effect, strings.Join(effects, ", "))
	}
	t.Key, t.Value, _ = strings.Cut(pair, "=")
	t.Effect = effect
	return checkLabel(t.Key, t.Value)
}
