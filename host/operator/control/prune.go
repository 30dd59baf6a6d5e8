package control

import "keelson.dev/keelson/host/services/kube"

// The calls about objects that stay for their data.
const (
	// Kept takes a component's name, or "" for all.
	Kept Call[string, []Leftovers] = "kept"
	// DeleteKept takes a component's name, and answers with what had to stay even so.
	DeleteKept Call[string, []string] = "delete-kept"
)

// Leftovers is what the cluster holds of a component beyond its manifests.
type Leftovers struct {
	Component string
	Kept      []kube.Kept
	// Abandoned counts the other objects of a component that its plugin describes no more.
	Abandoned int
}
