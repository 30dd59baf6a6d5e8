package longhorn

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

//go:embed snapshots.yaml
var snapshotManifest []byte

const (
	snapshotGroup          = "snapshot.storage.k8s.io"
	snapshotControllerName = "longhorn-snapshot-controller"
	snapshotClassName      = "keelson-longhorn"
	snapshotClassKind      = "VolumeSnapshotClass"
	defaultSnapshotClass   = "snapshot.storage.kubernetes.io/is-default-class"
	crdKind                = "CustomResourceDefinition"
	// snapshotAPIAnnotation tells this plugin's CRDs from anyone else's.
	snapshotAPIAnnotation = "keelson.dev/snapshot-api"
)

func snapshotObjects() []sdk.Object {
	objects := manifest.MustParse("snapshots.yaml", snapshotManifest)
	for _, object := range objects {
		if object.String("kind") == crdKind {
			object.Set(name, "metadata", "annotations", snapshotAPIAnnotation)
		}
	}
	return objects
}

func allSnapshots(kind string) sdk.Query {
	return sdk.Query{APIVersion: snapshotGroup + "/v1", Kind: kind}
}

// snapshotParts are the parts of snapshot support that someone else provides.
type snapshotParts struct{ api, controller, class bool }

func (p snapshotParts) leaveOut(objects []sdk.Object) []sdk.Object {
	return slices.DeleteFunc(append([]sdk.Object{}, objects...), func(object sdk.Object) bool {
		switch object.String("kind") {
		case crdKind:
			return p.api
		case snapshotClassKind:
			return p.class
		}
		return p.controller
	})
}

// snapshotComponent serves VolumeSnapshots, without which a virtual machine's snapshot contains no disks.
// It is best-effort: its controller may be placed on a worker whose older release lacks
// the image, and a control plane that waited for it would keep that worker from upgrading.
func snapshotComponent() sdk.Component {
	return sdk.Component{
		Name: name + "-snapshots", Needs: []string{name}, Scope: sdk.ClusterScope, Roles: addon.WorkloadRoles(),
		BestEffort: true,
	}
}

func (i *install) snapshots(likely plan) sdk.Component {
	c := snapshotComponent()
	c.Objects = i.boardSnapshots.leaveOut(likely.snapshots)
	c.Images = addon.Images(c.Objects)
	c.Reads = []sdk.Rule{{APIGroups: []string{snapshotGroup}, Resources: []string{"volumesnapshotclasses"}}}
	c.Render, c.Remove = i.renderSnapshots, removeSnapshots
	return c
}

// snapshotAPI says whether the cluster has the CRDs, and whether they are this plugin's.
func snapshotAPI(ctx context.Context, host *sdk.Host) (present, ours bool, _ error) {
	crd, err := addon.Lookup(ctx, host, sdk.Ref{
		APIVersion: "apiextensions.k8s.io/v1", Kind: crdKind, Name: "volumesnapshots." + snapshotGroup,
	})
	return crd != nil, crd.Get("metadata", "annotations", snapshotAPIAnnotation) != nil, err
}

// renderSnapshots also leaves out what was installed by other means, such as Helm.
func (i *install) renderSnapshots(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	p, err := i.observe(ctx, host)
	if err != nil {
		return nil, err
	}
	present, ours, err := snapshotAPI(ctx, host)
	if err != nil {
		return nil, err
	}
	classes, err := host.Kube.List(ctx, allSnapshots(snapshotClassKind))
	if err != nil {
		return nil, err
	}
	others := i.boardSnapshots
	if present && !ours && !others.api {
		others.api, others.controller = true, true
	}
	// Snapshots may name our class once it is there. Two defaults would make every snapshot fail.
	existing := addon.Find(classes, snapshotClassKind, snapshotClassName)
	class := addon.Find(p.snapshots, snapshotClassKind, snapshotClassName)
	for _, other := range classes {
		if other.String("driver") != driver || other.Ref().Name == snapshotClassName {
			continue
		}
		others.class = others.class || existing == nil
		if class != nil && other.String("metadata", "annotations", defaultSnapshotClass) == "true" {
			delete(class.Object("metadata", "annotations"), defaultSnapshotClass)
		}
	}
	return others.leaveOut(p.snapshots), nil
}

// removeSnapshots deletes them while their controller is there to release them.
// They would go with the CRDs, if those are ours.
func removeSnapshots(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	if _, ours, err := snapshotAPI(ctx, host); !ours {
		return sdk.Ready(), err
	}
	contents, err := host.Kube.List(ctx, allSnapshots("VolumeSnapshotContent"))
	if err != nil {
		return sdk.Status{}, err
	}
	for _, content := range contents {
		if other := content.String("spec", "driver"); other != driver {
			return sdk.Status{}, fmt.Errorf("it would destroy %s, which belongs to the driver %s; delete that first",
				content.Ref(), other)
		}
	}
	data := []sdk.Query{allSnapshots("VolumeSnapshot"), allSnapshots("VolumeSnapshotContent")}
	return addon.Uninstall(ctx, host, removal, data)
}
