package ready

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

func (c *Checker) claim(ctx context.Context, claim sdk.Object) (sdk.Status, error) {
	switch claim.String("status", "phase") {
	case "Bound":
		return sdk.Ready(), nil
	case "Lost":
		return sdk.Waiting("%s to be bound again: its PersistentVolume %s is lost",
			claim.Ref(), claim.String("spec", "volumeName")), nil
	}
	class, problem, err := c.classOf(ctx, claim)
	if err != nil {
		return sdk.Status{}, err
	}
	if class.String("volumeBindingMode") == "WaitForFirstConsumer" &&
		claim.Get("metadata", "annotations", "volume.kubernetes.io/selected-node") == nil {
		return sdk.Ready(), nil
	}
	return sdk.Waiting("%s to be bound%s", claim.Ref(), bracketed(problem)), nil
}

// classOf returns a claim's storage class, or says why it has none.
func (c *Checker) classOf(ctx context.Context, claim sdk.Object) (class sdk.Object, problem string, err error) {
	classes, err := c.hub.List(ctx, sdk.Query{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"})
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
	advice := "the cluster has no storage class at all: add a storage add-on, or a PersistentVolume"
	if len(names) > 0 {
		advice = "set storageClassName to one of " + strings.Join(names, ", ")
	}
	switch {
	case claim.String("spec", "volumeName") != "":
		return nil, "it asks for PersistentVolume " + claim.String("spec", "volumeName"), nil
	case name != "":
		return nil, fmt.Sprintf("there is no StorageClass %s; %s", name, advice), nil
	case named:
		return nil, `its storageClassName is "", and no PersistentVolume matches it`, nil
	case slices.ContainsFunc(classes, isDefaultClass):
		return nil, "", nil // its controller is about to give it that one
	}
	return nil, "it names no storage class, and there is no default one; " + advice, nil
}

func isDefaultClass(class sdk.Object) bool {
	return class.String("metadata", "annotations", "storageclass.kubernetes.io/is-default-class") == "true"
}

// storageProblem names a claim of an unscheduled pod that has no storage class. The
// scheduler says only that some claim is unbound.
func (c *Checker) storageProblem(ctx context.Context, pod sdk.Object) string {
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
		if claim, err := c.hub.Conn().Get(ctx, ref); err == nil && claim.String("status", "phase") != "Bound" {
			if _, problem, _ := c.classOf(ctx, claim); problem != "" {
				return fmt.Sprintf("cannot be scheduled until %s is bound: %s", ref, problem)
			}
		}
	}
	return ""
}
