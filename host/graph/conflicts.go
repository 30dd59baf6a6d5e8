package graph

import (
	"bytes"
	"encoding/json"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// findObjectConflict names the first node that defines an object differently from a node with
// higher precedence. Otherwise each would keep overwriting what the other wrote.
func (g *Graph) findObjectConflict() (excluded, fault string) {
	type owner struct {
		node   *Node
		object sdk.Object
	}
	first := map[definition]owner{}
	for _, node := range filter(g.Nodes, (*Node).Live) {
		for _, object := range node.Objects {
			if object.String("metadata", "annotations", sdk.CreateOnly) == "true" {
				continue
			}
			id := definition{qualifiedKind(object), namespaceOf(object) + "/" + object.Ref().Name}
			earlier, defined := first[id]
			switch {
			case !defined:
				first[id] = owner{node, object}
			case !node.core && !bytes.Equal(content(object), content(earlier.object)):
				return node.Name, fmt.Sprintf(
					"it defines %s differently from component %s: keep one, or make both alike",
					object.Ref(), earlier.node.Name)
			}
		}
	}
	return "", ""
}

// content leaves out what is not applied, and the namespace, which may be implied.
func content(object sdk.Object) []byte {
	object = object.Clone()
	object.Merge(sdk.Object{"status": nil, "metadata": sdk.Object{"namespace": nil, "creationTimestamp": nil}})
	data, _ := json.Marshal(object) // it came from JSON
	return data
}
