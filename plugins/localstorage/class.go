package localstorage

import (
	"context"
	"slices"
	"strconv"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	// className is one that no board is likely to have given to a class of its own.
	className       = "keelson-local"
	provisionerName = "keelson.dev/local"
	// diskParameter of a class names the data disk for its volumes.
	diskParameter = "disk"

	defaultAnnotation = "storageclass.kubernetes.io/is-default-class"
	// Kubernetes still honours this one too.
	betaDefaultAnnotation = "storageclass.beta.kubernetes.io/is-default-class"
)

func allClasses() sdk.Query { return sdk.Query{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"} }

func allVolumes() sdk.Query { return sdk.Query{APIVersion: "v1", Kind: "PersistentVolume"} }

func storageClass(isDefault bool) sdk.Object {
	return sdk.Object{
		"apiVersion": allClasses().APIVersion, "kind": allClasses().Kind,
		"metadata": sdk.Object{
			"name": className, "annotations": sdk.Object{defaultAnnotation: strconv.FormatBool(isDefault)},
		},
		"provisioner": provisionerName, "reclaimPolicy": "Delete", "volumeBindingMode": "WaitForFirstConsumer",
	}
}

// renderClass asks the board as well as the cluster. Longhorn takes minutes to make its class, and a claim that got
// this one meanwhile would keep it.
func (c config) renderClass(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	owners, err := sdk.Contributed[wellknown.ClassOwners](ctx, host, wellknown.DefaultClassOwners)
	if err != nil {
		return nil, err
	}
	if !c.Default || slices.ContainsFunc(owners.Components, func(owner string) bool { return owner != name }) {
		return []sdk.Object{storageClass(false)}, nil
	}
	classes, err := host.Kube.List(ctx, allClasses())
	if err != nil {
		return nil, err
	}
	volumes, err := host.Kube.List(ctx, allVolumes())
	isDefault := !slices.ContainsFunc(classes, isOtherDefault) && !slices.ContainsFunc(volumes, hasNoClass)
	return []sdk.Object{storageClass(isDefault)}, err
}

// hasNoClass is true of a volume that is meant for a claim with none. A default class would give that an empty one.
func hasNoClass(volume sdk.Object) bool { return volume.String("spec", "storageClassName") == "" }

func isOtherDefault(class sdk.Object) bool {
	annotations := class.Object("metadata", "annotations")
	return class.Ref().Name != className &&
		(annotations.String(defaultAnnotation) == "true" || annotations.String(betaDefaultAnnotation) == "true")
}
