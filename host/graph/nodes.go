package graph

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// MaxComponents limits one plugin, far above real use, so that a runaway
// description cannot exhaust the device.
const MaxComponents = 1000

// validName is what fits in a label value and in an object's name.
var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// newNodes makes a uniquely named node of each component, and checks what can be
// checked without the others. The nodes are sorted by precedence, highest first.
func newNodes(descriptions []Description, role sdk.Role) []Node {
	var broken, nodes []Node
	for _, d := range descriptions {
		if len(d.Components) > MaxComponents {
			d.Fault = fmt.Sprintf("plugin %s describes %d components; the limit is %d",
				d.Plugin, len(d.Components), MaxComponents)
		}
		if d.Fault != "" {
			placeholder := sdk.Component{Name: PluginNode(d.Plugin), BestEffort: d.BestEffort}
			broken = append(broken, Node{Component: placeholder, Plugin: d.Plugin, Fault: d.Fault})
			continue
		}
		for _, component := range d.Components {
			nodes = append(nodes, newNode(d, component, role))
		}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return b.precedence() - a.precedence() })
	owners := map[string]string{}
	for i := range nodes {
		node := &nodes[i]
		if fault := nameFault(node.Name, owners); fault != "" {
			node.Name, node.Provides, node.Fault = placeholderName(*node, owners), nil, fault
		}
		owners[node.Name] = node.Plugin
	}
	return append(nodes, broken...)
}

// priority decides which node stays when two cannot both run.
type priority int

const (
	priorityBestEffort priority = iota
	priorityRequired
	priorityCore
)

func (n *Node) priority() priority {
	switch {
	case n.core:
		return priorityCore
	case !n.BestEffort:
		return priorityRequired
	}
	return priorityBestEffort
}

// precedence decides who gets a name or a setting that two nodes want: the one with the
// higher priority, and then the one that is named after its plugin. The higher number wins.
func (n *Node) precedence() int {
	if strings.HasPrefix(n.Name+"-", n.Plugin+"-") {
		return 2*int(n.priority()) + 1
	}
	return 2 * int(n.priority())
}

func newNode(d Description, component sdk.Component, role sdk.Role) Node {
	node := Node{Component: component, Plugin: d.Plugin, Fault: component.Invalid, core: d.Core}
	node.BestEffort = node.BestEffort || d.BestEffort
	if len(node.Roles) > 0 && !slices.Contains(node.Roles, role) {
		node.NotApplicable = "this node is a " + string(role)
	}
	return node
}

func nameFault(name string, owners map[string]string) string {
	if !validName.MatchString(name) {
		return fmt.Sprintf("%.80q cannot name a component: use at most 63 lower-case letters, digits and dashes", name)
	}
	if owner, taken := owners[name]; taken {
		return fmt.Sprintf("the name %s is taken by plugin %s: rename the component, or disable one of the plugins",
			name, owner)
	}
	return ""
}

// placeholderName is how a component that cannot have its own name shows in status.
func placeholderName(node Node, owners map[string]string) string {
	base := node.Plugin + "/unnamed"
	if validName.MatchString(node.Name) {
		base = node.Plugin + "/" + node.Name
	}
	name := base
	for n := 2; owners[name] != ""; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}
