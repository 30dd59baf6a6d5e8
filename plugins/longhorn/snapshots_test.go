package longhorn

import (
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	snapshotPart = "longhorn-snapshots"
	theirCRD     = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, " +
		"metadata: {name: volumesnapshots.snapshot.storage.k8s.io}}"
	theirClass = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, driver: driver.longhorn.io,
  metadata: {name: theirs, annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}}}`
)

func wantSnapshotParts(t *testing.T, device *plugintest.Device, want string) {
	t.Helper()
	var kinds []string
	for _, object := range device.Render(snapshotPart) {
		if kind := object.String("kind"); slices.Contains([]string{crdKind, "Deployment", snapshotClassKind}, kind) {
			kinds = append(kinds, kind)
		}
	}
	if got := strings.Join(slices.Compact(kinds), " "); got != want {
		t.Errorf("it provides %q, want %q", got, want)
	}
}

func TestAnEmptyTableGivesSnapshots(t *testing.T) {
	device := addontest.Start(t, New(), "")
	device.Converge(snapshotPart)
	wantSnapshotParts(t, device, "CustomResourceDefinition Deployment VolumeSnapshotClass")
	class := func() sdk.Object {
		return addon.Find(device.Render(snapshotPart), snapshotClassKind, snapshotClassName)
	}
	c := class()
	if c.String("parameters", "type") != "snap" || c.String("driver") != driver ||
		c.String("metadata", "annotations", defaultSnapshotClass) != "true" {
		t.Errorf("the class is %v", c)
	}
	addontest.WantText(t, strings.Join(device.Component(snapshotPart).Images, " "), "sig-storage/snapshot-controller:")
	addontest.WantText(t, addon.Find(device.Render(name), "ConfigMap", classMap).String("data", "storageclass.yaml"),
		"clone-strategy: copy")

	addontest.Put(device, theirClass)
	if c := class(); c == nil || c.Get("metadata", "annotations", defaultSnapshotClass) != nil {
		t.Errorf("beside another default, the class is %v", c)
	}
}

func TestWhatABoardBringsForSnapshotsIsLeftToIt(t *testing.T) {
	device := addontest.Start(t, New(), "snapshots = false")
	wantSnapshotParts(t, device, "")
	for _, step := range []struct{ file, text, want string }{
		{"app/role.yaml", "resources: [volumesnapshots]", "CustomResourceDefinition Deployment VolumeSnapshotClass"},
		{"snap/crds/all.yaml", theirCRD, "Deployment VolumeSnapshotClass"},
		{"snap/controller.json", `{"image": "example.com/snapshot-controller:v8"}`, "VolumeSnapshotClass"},
		{"app/class.yml", theirClass, ""},
	} {
		device.WriteFile(sdk.ManifestsDir+"/"+step.file, step.text)
		device.Describe("")
		wantSnapshotParts(t, device, step.want)
	}
	if images := device.Component(snapshotPart).Images; len(images) > 0 {
		t.Errorf("it still needs %q", images)
	}
}

func TestSnapshotSupportThatWasInstalledByHandIsLeft(t *testing.T) {
	device := addontest.Start(t, New(), "")
	addontest.Put(device, theirCRD)
	wantSnapshotParts(t, device, "VolumeSnapshotClass")
	addontest.Put(device, theirClass)
	wantSnapshotParts(t, device, "")
}

func TestARemovalGuardsSnapshots(t *testing.T) {
	device := addontest.Start(t, New(), "")
	device.Converge(snapshotPart)
	const content = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: c},
  spec: {driver: %s}}`
	addontest.Put(device, content, "example.com")
	_, err := device.TryRemove(snapshotPart, sdk.Removal{DeleteData: true})
	addontest.WantError(t, err, "driver example.com")
	addontest.Put(device, content, driver)
	_, err = device.TryRemove(snapshotPart, sdk.Removal{})
	addontest.WantError(t, err, "--delete-data")
	device.Remove(snapshotPart, sdk.Removal{DeleteData: true})
	if writes := device.Writes(); writes[0] != "delete VolumeSnapshotContent c" {
		t.Errorf("it wrote %q, want the snapshot gone before its controller", writes)
	}
}

// A worker on an older release has no controller's image, and upgrades only after the control plane is ready.
func TestSnapshotsBlockNoNode(t *testing.T) {
	components := addontest.Start(t, New(), "").Describe("")
	at := slices.IndexFunc(components, func(c sdk.Component) bool { return c.Name == snapshotComponent().Name })
	if at < 0 || !components[at].BestEffort {
		t.Error("the snapshots' component is absent or required")
	}
}
