package localstorage

import (
	"cmp"
	"path"

	"keelson.dev/keelson/sdk"
)

const (
	// provisionedBy also keeps Kubernetes from trying to delete the volume itself.
	provisionedBy = "pv.kubernetes.io/provisioned-by"
	hostnameLabel = "kubernetes.io/hostname"
	// adoptedPrefix and a volume's name are the label of a node that has taken the volume over from one that is gone.
	adoptedPrefix = "local.keelson.dev/"
)

// volume is a PersistentVolume.
type volume struct{ sdk.Object }

// newVolume allows for a second node from the start, since a volume's affinity cannot be changed.
func newVolume(c claim, at place) sdk.Object {
	term := func(requirement sdk.Object) sdk.Object { return sdk.Object{"matchExpressions": []any{requirement}} }
	return sdk.Object{
		"apiVersion": "v1", "kind": "PersistentVolume",
		"metadata": sdk.Object{"name": c.volumeName(), "annotations": sdk.Object{provisionedBy: provisionerName}},
		"spec": sdk.Object{
			"storageClassName":              c.class.Ref().Name,
			"persistentVolumeReclaimPolicy": cmp.Or(c.class.String("reclaimPolicy"), "Delete"),
			"accessModes":                   c.Get("spec", "accessModes"),
			"capacity":                      sdk.Object{"storage": c.Get("spec", "resources", "requests", "storage")},
			"local":                         sdk.Object{"path": at.folder(c.volumeName())},
			"claimRef": sdk.Object{
				"apiVersion": "v1", "kind": "PersistentVolumeClaim",
				"namespace": c.Ref().Namespace, "name": c.Ref().Name, "uid": c.String("metadata", "uid"),
			},
			"nodeAffinity": sdk.Object{"required": sdk.Object{"nodeSelectorTerms": []any{
				term(sdk.Object{"key": hostnameLabel, "operator": "In", "values": []any{c.node()}}),
				term(sdk.Object{"key": adoptedPrefix + c.volumeName(), "operator": "Exists"}),
			}}},
		},
	}
}

func (v volume) name() string { return v.Ref().Name }

func (v volume) folder() string { return v.String("spec", "local", "path") }

// place is false for a volume that this plugin cannot have made, whatever its annotation says.
func (v volume) place() (place, bool) {
	at := place(path.Base(path.Dir(path.Dir(v.folder()))))
	if path.Dir(v.folder()) == systemDir {
		at = systemDisk
	}
	return at, v.String("metadata", "annotations", provisionedBy) == provisionerName &&
		volumeName.MatchString(v.name()) && at.valid() && at.folder(v.name()) == v.folder()
}

func (v volume) isOurs() bool {
	_, ours := v.place()
	return ours
}

// firstNode names the node on which the volume was made.
func (v volume) firstNode() string {
	for _, term := range v.Objects("spec", "nodeAffinity", "required", "nodeSelectorTerms") {
		for _, requirement := range term.Objects("matchExpressions") {
			if values := requirement.Strings("values"); requirement.String("key") == hostnameLabel && len(values) == 1 {
				return values[0]
			}
		}
	}
	return ""
}

func (v volume) isOn(node sdk.Object) bool {
	return node.Ref().Name == v.firstNode() || node.Get("metadata", "labels", adoptedPrefix+v.name()) != nil
}

// isDiscarded is the one case in which data is erased: its claim was deleted, and nobody has asked to retain it.
func (v volume) isDiscarded() bool {
	return v.String("status", "phase") == "Released" && v.String("spec", "persistentVolumeReclaimPolicy") == "Delete" &&
		v.String("spec", "claimRef", "uid") != ""
}

func (v volume) claimName() string {
	return v.String("spec", "claimRef", "namespace") + "/" + v.String("spec", "claimRef", "name")
}
