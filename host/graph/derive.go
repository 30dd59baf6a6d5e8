package graph

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

// definition is a CRD, namespace or the like that one component's objects define and another's use.
type definition struct{ kind, name string }

// deriveEdges adds the edges that follow from the components' objects.
func (g *Graph) deriveEdges() {
	live := filter(g.Nodes, (*Node).Live)
	definers := map[definition][]*Node{}
	plurals := map[string]string{}
	for _, node := range live {
		for _, object := range node.Objects {
			if defined, ok := defines(object); ok {
				definers[defined] = append(definers[defined], node)
			}
			for _, class := range definedClasses(object) {
				definers[class] = append(definers[class], node)
			}
			if object.String("kind") == crdKind {
				plurals[definedKind(object)] = object.String("spec", "names", "plural")
			}
		}
	}
	g.markNetworkCandidates(live)
	for _, node := range live {
		for _, object := range node.Objects {
			for _, used := range uses(object) {
				owners := definers[used]
				if len(owners) == 0 && used.kind == "CRD" {
					owners = g.operatorsOf(used.name)
				}
				if len(owners) > 0 && !slices.Contains(owners, node) {
					reason := fmt.Sprintf("%s uses %s %s", object.Ref(), used.kind, used.name)
					g.derive(node, Edge{On: owners[0].Name, Reason: reason})
				}
			}
		}
	}
	for _, node := range live {
		for _, object := range node.Objects {
			g.deriveStorageEdges(node, object, definers)
		}
	}
	g.deriveWebhookEdges(live, definers, plurals)
}

// operatorsOf finds the nodes that register a kind that no objects define. An operator that
// registers its own CRDs provides their API group, or a group that it ends in.
func (g *Graph) operatorsOf(kind string) []*Node {
	for _, group, _ := strings.Cut(kind, "."); strings.Contains(group, "."); _, group, _ = strings.Cut(group, ".") {
		if providers := g.Providers(group); len(providers) > 0 {
			return providers
		}
	}
	return nil
}

// derive adds an edge, unless it would make a cycle, including one through the pod network.
func (g *Graph) derive(node *Node, edge Edge) {
	target := g.byName[edge.On]
	known := slices.ContainsFunc(node.Edges, func(e Edge) bool {
		return e.On == edge.On && (edge.OrderOnly || !e.OrderOnly)
	})
	if known || g.waitsFor(edge.On, node.Name, map[string]bool{}) {
		return
	}
	behindNetwork := node.mayBringNetwork && g.needsNetwork(target)
	if !behindNetwork {
		edge.Soft = target.BestEffort && !node.BestEffort
		node.addEdge(edge)
	}
	// With or without an edge, what defines a namespace or a kind has to be applied first.
	if node.mayBringNetwork && (!behindNetwork || !edge.OrderOnly) {
		g.markNetworkCandidate(target)
	}
}

const (
	crdKind        = "CustomResourceDefinition"
	dataVolumeKind = "DataVolume.cdi.kubevirt.io"
)

func defines(object sdk.Object) (definition, bool) {
	ref := object.Ref()
	switch qualifiedKind(object) {
	case crdKind + ".apiextensions.k8s.io":
		return definition{"CRD", definedKind(object)}, true
	case "Namespace":
		// Kubernetes creates these itself; a component only adds labels or annotations.
		return definition{"namespace", ref.Name}, !builtin.IsNamespace(ref.Name)
	case "ServiceAccount":
		return definition{"service account", namespaceOf(object) + "/" + ref.Name}, ref.Name != "default"
	case "Service":
		return definition{"service", namespaceOf(object) + "/" + ref.Name}, true
	}
	return definition{}, false
}

func uses(object sdk.Object) []definition {
	used := []definition{{"CRD", qualifiedKind(object)}}
	if namespace := object.Ref().Namespace; namespace != "" {
		used = append(used, definition{"namespace", namespace})
	}
	if len(object.Objects("spec", "dataVolumeTemplates")) > 0 {
		used = append(used, definition{"CRD", dataVolumeKind})
	}
	if account := podSpec(object).String("serviceAccountName"); account != "" {
		used = append(used, definition{"service account", namespaceOf(object) + "/" + account})
	}
	return used
}

func podSpec(object sdk.Object) sdk.Object {
	switch object.String("kind") {
	case "Pod":
		return object.Object("spec")
	case "CronJob":
		return object.Object("spec", "jobTemplate", "spec", "template", "spec")
	}
	return object.Object("spec", "template", "spec")
}

func namespaceOf(object sdk.Object) string {
	if namespace := object.Ref().Namespace; namespace != "" {
		return namespace
	}
	return "default"
}

func groupOf(object sdk.Object) string {
	group, _, grouped := strings.Cut(object.String("apiVersion"), "/")
	if !grouped {
		return ""
	}
	return group
}

// qualifiedKind is "Deployment.apps", or for the core group just the kind.
func qualifiedKind(object sdk.Object) string {
	return strings.TrimSuffix(object.String("kind")+"."+groupOf(object), ".")
}

func definedKind(crd sdk.Object) string {
	return crd.String("spec", "names", "kind") + "." + crd.String("spec", "group")
}
