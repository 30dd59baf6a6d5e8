package localstorage

import (
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	folders     = name + "-folders"
	provisioner = name + "-provisioner"
	mountsFile  = "/proc/self/mountinfo"
	systemMount = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
	bulkMount   = "2 1 8:16 / /var/lib/disks/bulk rw - ext4 /dev/sdb rw\n"
	folder      = systemDir + "/pvc-1"
)

func volumeRef() sdk.Ref { return sdk.Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: "pvc-1"} }

func claimRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data"}
}

type node struct {
	*plugintest.Device
	t *testing.T
}

// withClaim returns a node with a claim that the scheduler has given to it.
func withClaim(t *testing.T) node {
	n := node{plugintest.Start(t, New(), ""), t}
	n.WriteFile(mountsFile, systemMount)
	n.Converge(name)
	addontest.Put(n.Device, `{apiVersion: v1, kind: Node, metadata: {name: node-1}}`)
	addontest.Put(n.Device, `{apiVersion: v1, kind: PersistentVolumeClaim,
  metadata: {name: data, namespace: shop, uid: "1", annotations: {volume.kubernetes.io/selected-node: node-1}},
  spec: {storageClassName: keelson-local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	return n
}

// withData returns a node whose claim is bound, and has a file.
func withData(t *testing.T) node {
	n := withClaim(t)
	n.settle()
	n.set(claimRef(), "pvc-1", "spec", "volumeName")
	n.WriteFile(folder+"/orders", "42")
	return n
}

func (n node) set(ref sdk.Ref, value any, path ...string) {
	n.Kube.Edit(ref, func(object sdk.Object) { object.Set(value, path...) })
}

func (n node) release() {
	n.Kube.Drop(claimRef())
	n.set(volumeRef(), "Released", "status", "phase")
}

// settle returns the warnings.
func (n node) settle() string {
	n.t.Helper()
	for _, component := range []string{folders, provisioner, folders} {
		n.Converge(component)
	}
	return strings.Join(append(n.Check(folders).Warnings, n.Check(provisioner).Warnings...), "\n")
}

func (n node) wantEntries(dir string, want ...string) {
	n.t.Helper()
	entries, _ := os.ReadDir(n.Path(dir))
	if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		n.t.Errorf("%s has %v, not %q", dir, entries, want)
	}
}

func (n node) wantVolume(want bool) {
	n.t.Helper()
	if got := n.Kube.Object(volumeRef()); (got != nil) != want {
		n.t.Errorf("the volume is %v", got)
	}
}

func (n node) hasVolume(node string) bool {
	return volume{n.Kube.Object(volumeRef())}.isOn(n.Kube.Object(sdk.NodeRef(node)))
}

func TestTheClassIsTheDefaultOnlyWhereNoOtherIs(t *testing.T) {
	other := func(annotation string) func(*plugintest.Device) {
		return func(d *plugintest.Device) {
			addontest.Put(d, `{apiVersion: storage.k8s.io/v1, kind: StorageClass,
  metadata: {name: theirs, annotations: {%s: "true"}}}`, annotation)
		}
	}
	owners := func(names ...string) sdk.Contribution {
		return sdk.Contribute(wellknown.DefaultClassOwners, wellknown.ClassOwners{Components: names})
	}
	for why, arrange := range map[string]func(*plugintest.Device){
		"the cluster has one":  other(defaultAnnotation),
		"it has an old one":    other(betaDefaultAnnotation),
		"the board brings one": func(d *plugintest.Device) { d.Facts.Contribute(owners("longhorn")) },
		"the board says no":    func(d *plugintest.Device) { d.Describe("default = false") },
		"a volume has no class": func(d *plugintest.Device) {
			addontest.Put(d, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: static}, spec: {}}`)
		},
	} {
		device := plugintest.Start(t, New(), "")
		device.Facts.Contribute(owners(name))
		for _, want := range []string{"true", "false"} {
			device.Converge(name)
			class := device.Kube.Object(storageClass(true).Ref())
			if got := class.String("metadata", "annotations", defaultAnnotation); got != want {
				t.Errorf("%s: the annotation is %q, not %q", why, got, want)
			}
			arrange(device)
		}
	}
}

func TestAClaimGetsAFolderThatGoesWithIt(t *testing.T) {
	n := withClaim(t)
	n.WriteFile(systemDir+"/"+partialPrefix+"pvc-0/rest", "of an erasure that was cut off")
	n.Converge(provisioner)
	n.wantVolume(false)
	before := n.Check(provisioner).Outputs["done"]
	if warnings := n.settle(); warnings != "" || n.Check(provisioner).Outputs["done"] == before {
		t.Errorf("it warns of %q, or has nothing new to show", warnings)
	}
	if v := (volume{n.Kube.Object(volumeRef())}); v.folder() != folder || v.firstNode() != "node-1" ||
		v.claimName() != "shop/data" || v.String("spec", "capacity", "storage") != "1Gi" {
		t.Errorf("the volume is %v", v)
	}
	for dir, want := range map[string]os.FileMode{systemDir: 0o700, folder: 0o777} {
		if info, err := os.Stat(n.Path(dir)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v: %v", dir, info, err)
		}
	}

	n.WriteFile("/etc/precious/file", "")
	addontest.WantError(t, os.Symlink(n.Path("/etc/precious"), n.Path(folder+"/link")), "")
	n.release()
	n.Converge(provisioner)
	n.wantVolume(true)
	n.settle()
	n.wantVolume(false)
	n.wantEntries(systemDir)
	n.wantEntries("/etc/precious", "file")
	if left := n.Kube.Object(sdk.NodeRef("node-1")).Get("metadata", "annotations", reportAnnotation); left != nil {
		t.Errorf("the node still reports %v", left)
	}
}

func TestDataStaysUnlessItsVolumeIsDiscarded(t *testing.T) {
	for warning, change := range map[string]func(node){
		"": func(n node) {
			n.set(volumeRef(), "Retain", "spec", "persistentVolumeReclaimPolicy")
			n.release()
		},
		"no PersistentVolume has the data in " + folder: func(n node) { n.Kube.Drop(claimRef(), volumeRef()) },
		"no PersistentVolume has": func(n node) {
			n.set(volumeRef(), systemDir+"/../local-storage/pvc-1", "spec", "local", "path")
			n.release()
		},
	} {
		n := withData(t)
		change(n)
		addontest.WantText(t, n.settle(), warning)
		n.wantEntries(folder, "orders")
	}
}

func TestAClaimFromBeforeItsVolumeFindsItsDataAgain(t *testing.T) {
	n := withData(t)
	n.Kube.Drop(volumeRef())
	n.set(claimRef(), "", "spec", "volumeName")
	n.settle()
	n.wantVolume(true)
	n.wantEntries(folder, "orders")
}

func TestALostFolderIsNotReplacedByAnEmptyOne(t *testing.T) {
	n := withData(t)
	addontest.WantError(t, os.RemoveAll(n.Path(systemDir)), "")
	addontest.WantText(t, n.settle(), folder+", the volume of claim shop/data, is gone")
	n.wantEntries(systemDir)
}

func TestARenamedNodeTakesItsVolumesOnceTheOldNodeIsGone(t *testing.T) {
	n := withData(t)
	n.Facts.SetNode(sdk.NodeFacts{Name: "node-2", Role: sdk.ControlPlane})
	addontest.Put(n.Device, `{apiVersion: v1, kind: Node, metadata: {name: node-2}}`)
	addontest.WantText(t, n.settle(), "has its volume on node node-1")
	n.Kube.Drop(sdk.NodeRef("node-1"))
	if n.Converge(folders); n.hasVolume("node-2") {
		t.Error("the node has given itself the volume")
	}
	if n.settle() != "" || !n.hasVolume("node-2") {
		t.Error("the volume is not on the new node")
	}
	for label := range n.Kube.Object(sdk.NodeRef("node-2")).Object("metadata", "labels") {
		if !strings.Contains(label, ".node-restriction.kubernetes.io/") {
			t.Errorf("any kubelet may set %s", label)
		}
	}
	n.wantEntries(folder, "orders")
	addontest.Put(n.Device, `{apiVersion: v1, kind: Node, metadata: {name: node-1}}`)
	addontest.WantText(t, n.settle(), "which do not share its data")
}

func TestAVolumeGoesToAnotherNodeOnlyIfThereIsNoDoubt(t *testing.T) {
	n := withData(t)
	find := func(node string) {
		addontest.Put(n.Device, `{apiVersion: v1, kind: Node,
  metadata: {name: %s, annotations: {%s: '{"found": ["pvc-1"]}'}}}`, node, reportAnnotation)
	}
	find("node-2")
	n.Converge(provisioner)
	find("node-3")
	n.Kube.Drop(sdk.NodeRef("node-1"))
	n.Converge(provisioner)
	addontest.WantReady(t, n.Check(provisioner), "move it away on all but one")
	if n.hasVolume("node-2") || n.hasVolume("node-3") {
		t.Error("what may be a stale copy has become the volume")
	}
}

func TestNothingHappensOnTheMountPointOfAMissingDisk(t *testing.T) {
	n := withClaim(t)
	n.Facts.Contribute(datadisk.LocalStorage.Hand("bulk"))
	addontest.WantText(t, n.settle(), "the disk bulk is not mounted")
	n.wantEntries("/var/lib")

	n.WriteFile(mountsFile, systemMount+bulkMount)
	n.settle()
	n.wantEntries("/var/lib/disks/bulk/local-storage", "pvc-1")

	n.WriteFile(mountsFile, systemMount)
	n.release()
	addontest.WantText(t, n.settle(), "whose disk is missing")
	if got := n.Check(folders).RecheckIn; got != recheckWarnings {
		t.Errorf("it asks to look again in %s", got)
	}
	n.wantVolume(true)
	n.WriteFile(mountsFile, systemMount+bulkMount)
	n.settle()
	n.wantVolume(false)
}

func TestClaimsThatGetNoVolume(t *testing.T) {
	class := storageClass(true).Ref()
	for warning, change := range map[string]func(node){
		"volumeMode: Block":      func(n node) { n.set(claimRef(), "Block", "spec", "volumeMode") },
		"cannot start as a copy": func(n node) { n.set(claimRef(), "other", "spec", "dataSource", "name") },
		"has a selector":         func(n node) { n.set(claimRef(), sdk.Object{}, "spec", "selector") },
		"WaitForFirstConsumer":   func(n node) { n.set(class, "Immediate", "volumeBindingMode") },
		`the disk "../../etc"`:   func(n node) { n.set(class, "../../etc", "parameters", diskParameter) },
		"in memory":              func(n node) { n.WriteFile(mountsFile, "1 0 0:1 / / rw - tmpfs tmpfs rw\n") },
		"":                       func(n node) { n.set(class, "example.com/other", "provisioner") },
	} {
		n := withClaim(t)
		change(n)
		addontest.WantText(t, n.settle(), warning)
		n.wantVolume(false)
		n.wantEntries("/var/lib")
	}
}

func TestANodesReportCountsOnlyForItsOwnClaimsAndPlaces(t *testing.T) {
	n := withClaim(t)
	addontest.Put(n.Device, `{apiVersion: v1, kind: Node, metadata: {name: node-2}}`)
	tell := func(node, text string) {
		n.set(sdk.NodeRef(node), text, "metadata", "annotations", reportAnnotation)
		n.Converge(provisioner)
	}
	tell("node-1", `{"made": {"pvc-1": "../../../etc"}}`)
	tell("node-2", `{"made": {"pvc-1": ""}}`)
	n.wantVolume(false)
	n.settle()
	n.release()
	tell("node-2", `{"erased": ["pvc-1"]}`)
	n.wantVolume(true)
}

func TestAClaimWhoseNodeIsGoneIsScheduledAgain(t *testing.T) {
	n := withClaim(t)
	n.set(claimRef(), "node-9", "metadata", "annotations", selectedNode)
	n.settle()
	if chosen := (claim{Object: n.Kube.Object(claimRef())}).node(); chosen != "" {
		t.Errorf("it still waits for %s", chosen)
	}
}

func TestWithoutClaimsNothingIsWrittenAndNothingIsRequired(t *testing.T) {
	device := plugintest.Start(t, New(), "")
	if writes := append(device.Converge(folders), device.Converge(provisioner)...); len(writes) > 0 {
		t.Errorf("it did %q", writes)
	}
	for _, component := range device.Describe("") {
		if !component.BestEffort || len(component.Images) > 0 || component.Guard != nil {
			t.Errorf("%s can delay a boot or a drain", component.Name)
		}
	}
}
