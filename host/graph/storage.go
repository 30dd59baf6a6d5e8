package graph

import (
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// defaultClass stands for the class of a claim that names none.
const defaultClass = "(default)"

// definedClasses returns the storage classes that an object can serve claims of.
func definedClasses(object sdk.Object) []definition {
	switch qualifiedKind(object) {
	case "PersistentVolume":
		return []definition{{"storage class", object.String("spec", "storageClassName")}}
	case "StorageClass.storage.k8s.io":
		classes := []definition{{"storage class", object.Ref().Name}}
		if object.String("metadata", "annotations", "storageclass.kubernetes.io/is-default-class") == "true" {
			classes = append(classes, definition{"storage class", defaultClass})
		}
		return classes
	}
	return nil
}

// defaultClassOwners counts an excluded component too: claims must not go elsewhere while it is being mended.
func (g *Graph) defaultClassOwners() sdk.Contribution {
	servesUnnamed := func(class definition) bool { return class.name == defaultClass || class.name == "" }
	definesDefault := func(object sdk.Object) bool { return slices.ContainsFunc(definedClasses(object), servesUnnamed) }
	var owners wellknown.ClassOwners
	for _, node := range g.Nodes {
		if slices.Contains(node.Provides, wellknown.Storage) || slices.ContainsFunc(node.Objects, definesDefault) {
			owners.Components = append(owners.Components, node.Name)
		}
	}
	return sdk.Contribute(wellknown.DefaultClassOwners, owners)
}

// claimsOf returns the specs of the claims that an object is, or has made for it.
func claimsOf(object sdk.Object) []sdk.Object {
	if qualifiedKind(object) == "PersistentVolumeClaim" {
		return []sdk.Object{object.Object("spec")}
	}
	var claims []sdk.Object
	for _, template := range object.Objects("spec", "volumeClaimTemplates") {
		claims = append(claims, template.Object("spec"))
	}
	dataVolumes := object.Objects("spec", "dataVolumeTemplates")
	if qualifiedKind(object) == dataVolumeKind {
		dataVolumes = []sdk.Object{object}
	}
	for _, volume := range dataVolumes {
		claims = append(claims, volume.Object("spec", "storage"), volume.Object("spec", "pvc"))
	}
	return slices.DeleteFunc(claims, func(claim sdk.Object) bool { return claim == nil })
}

// deriveStorageEdges puts what provisions a claim's class before the claim. Where no
// objects define the class, a provider of storage may make it once it runs.
func (g *Graph) deriveStorageEdges(node *Node, object sdk.Object, definers map[definition][]*Node) {
	for _, claim := range claimsOf(object) {
		class, named := claim.Get("storageClassName").(string)
		if !named {
			class = defaultClass
		}
		owners := definers[definition{"storage class", class}]
		if len(owners) == 0 {
			owners = g.Providers(wellknown.Storage)
		}
		if class == "" || claim.String("volumeName") != "" || slices.Contains(owners, node) {
			continue
		}
		for _, owner := range owners {
			g.derive(node, Edge{On: owner.Name, Reason: object.Ref().String() + " claims storage", OrderOnly: true})
		}
	}
}
