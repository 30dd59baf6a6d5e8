package ready

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

func (j *Judge) claim(ctx context.Context, claim sdk.Object) (sdk.Status, error) {
	switch claim.String("status", "phase") {
	case "Bound":
		return sdk.Ready(), nil
	case "Lost":
		return sdk.Waiting("%s to get back its volume %s", claim.Ref(), claim.String("spec", "volumeName")), nil
	}
	class, lack, err := j.classOf(ctx, claim)
	if err != nil {
		return sdk.Status{}, err
	}
	if class.String("volumeBindingMode") == "WaitForFirstConsumer" &&
		claim.Get("metadata", "annotations", "volume.kubernetes.io/selected-node") == nil {
		return sdk.Ready(), nil
	}
	return sdk.Waiting("%s to be bound%s", claim.Ref(), bracketed(lack)), nil
}

// classOf returns a claim's storage class, or says why it has none.
func (j *Judge) classOf(ctx context.Context, claim sdk.Object) (class sdk.Object, lack string, err error) {
	classes, err := j.hub.List(ctx, sdk.Query{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"})
	if err != nil {
		return nil, "", err
	}
	name, named := claim.Get("spec", "storageClassName").(string)
	var names []string
	for _, class := range classes {
		if names = append(names, class.Ref().Name); class.Ref().Name == name {
			return class, "", nil
		}
	}
	wayOut := "the cluster has no storage class at all: add a storage add-on, or a PersistentVolume"
	if len(names) > 0 {
		wayOut = "set storageClassName to one of " + strings.Join(names, ", ")
	}
	switch {
	case claim.String("spec", "volumeName") != "":
		return nil, "it asks for PersistentVolume " + claim.String("spec", "volumeName"), nil
	case name != "":
		return nil, fmt.Sprintf("there is no StorageClass %s; %s", name, wayOut), nil
	case named:
		return nil, "its storage class is empty, and no PersistentVolume fits it", nil
	case slices.ContainsFunc(classes, isDefaultClass):
		return nil, "", nil // its controller is about to give it that one
	}
	return nil, "it names no storage class, and there is no default one; " + wayOut, nil
}

func isDefaultClass(class sdk.Object) bool {
	return class.String("metadata", "annotations", "storageclass.kubernetes.io/is-default-class") == "true"
}

// lackOfStorage names a claim of an unscheduled pod that has no storage class. The
// scheduler says only that some claim is unbound.
func (j *Judge) lackOfStorage(ctx context.Context, pod sdk.Object) string {
	for _, volume := range pod.Objects("spec", "volumes") {
		name := volume.String("persistentVolumeClaim", "claimName")
		if volume.Get("ephemeral") != nil {
			name = pod.Ref().Name + "-" + volume.String("name")
		}
		if name == "" {
			continue
		}
		// A worker may not read claims, and then goes by the scheduler's words.
		ref := sdk.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: pod.Ref().Namespace, Name: name}
		if claim, err := j.hub.Conn().Get(ctx, ref); err == nil && claim.String("status", "phase") != "Bound" {
			if _, lack, _ := j.classOf(ctx, claim); lack != "" {
				return fmt.Sprintf("cannot be scheduled until %s is bound: %s", ref, lack)
			}
		}
	}
	return ""
}
