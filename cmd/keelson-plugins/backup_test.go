package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// restoredLonghorn is what a restored cluster has of two volumes: "lost" was on the disk that the node no longer has.
const restoredLonghorn = `
{apiVersion: v1, kind: Node, metadata: {name: node-1,
  annotations: {keelson.dev/longhorn-disks: '{"/system": "new", "/data": "moved"}'}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv}, spec: {capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], claimRef: {namespace: default, name: data, uid: claim},
  persistentVolumeReclaimPolicy: Delete, csi: {driver: driver.longhorn.io, volumeHandle: lost}}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: csi, finalizers: [example.com/attacher]},
  spec: {attacher: driver.longhorn.io, nodeName: node-1, source: {persistentVolumeName: pv}}, status: {attached: true}}
---
{kind: Setting, metadata: {name: allow-recurring-job-while-volume-detached}, value: "false"}
---
{kind: BackupTarget, metadata: {name: default}, spec: {pollInterval: 5m}}
---
{kind: Volume, metadata: {name: lost, finalizers: [longhorn.io]},
  spec: {size: "1073741824", nodeID: node-1, backupTargetName: default},
  status: {kubernetesStatus: {pvName: pv, pvcName: data}}}
---
{kind: Volume, metadata: {name: kept}, spec: {size: "1073741824", backupTargetName: default}}
---
{kind: Replica, metadata: {name: lost-r}, spec: {volumeName: lost, nodeID: node-1, diskID: old, diskPath: /system/,
  healthyAt: "2026-01-01T00:00:00Z"}}
---
{kind: Replica, metadata: {name: kept-r}, spec: {volumeName: kept, nodeID: node-1, diskID: moved, diskPath: /data,
  healthyAt: "2026-01-01T00:00:00Z"}}
---
{kind: BackupVolume, metadata: {name: lost-1}, spec: {volumeName: lost, backupTargetName: default},
  status: {lastBackupName: older, lastSyncedAt: "2026-01-01T00:00:00Z"}}
---
{kind: Backup, metadata: {name: older}, status: {state: Completed, url: "s3://b@r/?backup=older&volume=lost"}}
---
{kind: Backup, metadata: {name: newer}, status: {state: Completed, url: "s3://b@r/?backup=newer&volume=lost"}}
`

// longhornAPI is a real API server with Longhorn's CRDs. The test plays Longhorn's controllers.
type longhornAPI struct {
	t *testing.T
	*sdk.Host
}

func longhornObject(kind, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "longhorn.io/v1beta2", Kind: kind, Namespace: "longhorn-system", Name: name}
}

func (l longhornAPI) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l longhornAPI) get(ref sdk.Ref) sdk.Object {
	l.t.Helper()
	object, err := addon.Lookup(l.t.Context(), l.Host, ref)
	l.must(err)
	return object
}

func (l longhornAPI) setStatus(ref sdk.Ref, status sdk.Object) {
	l.t.Helper()
	body, _ := json.Marshal(sdk.Object{"status": status})
	_, err := l.Kube.Patch(l.t.Context(), ref, sdk.Patch{Body: body, Subresource: "status"})
	l.must(err)
}

// settle applies a component until its Check says these words.
func (l longhornAPI) settle(component sdk.Component, want string) {
	l.t.Helper()
	var said string
	for range 100 {
		applyErr := component.Apply(l.t.Context(), l.Host)
		status, err := component.Check(l.t.Context(), l.Host)
		said = fmt.Sprint(status.Ready, " ", status.Message, status.Warnings, applyErr, err)
		if strings.Contains(said, want) {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	l.t.Fatalf("%s says %q, want %q", component.Name, said, want)
}

func startLonghornAPI(t *testing.T, version addon.Version) longhornAPI {
	client, device := connect(t), plugintest.New(t, plugins()["longhorn"]())
	addontest.Install(t, device.Root, "longhorn")
	device.Describe(fmt.Sprintf("version = %q", version))
	l := longhornAPI{t, memhost.New(t.TempDir()).Host()}
	l.Kube = client.For("keelson-backup")
	l.must(client.ApplySet(t.Context(), kube.Set{
		Name: "longhorn", Manager: "keelson-longhorn", Objects: slices.DeleteFunc(device.Render("longhorn"),
			func(o sdk.Object) bool {
				return o.Ref().Kind != "CustomResourceDefinition" && o.Ref().Kind != "Namespace"
			}),
	}))
	for text := range strings.SplitSeq(restoredLonghorn, "---") {
		if !strings.Contains(text, "apiVersion") {
			text = strings.Replace(text, "metadata: {",
				"apiVersion: longhorn.io/v1beta2, metadata: {namespace: longhorn-system, ", 1)
		}
		objects, err := manifest.Parse("test", []byte(text))
		l.must(err)
		// A new CRD is not served at once.
		for range 200 {
			if err = client.For("longhorn").Apply(t.Context(), objects...); !errors.Is(err, sdk.ErrNotFound) {
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
		l.must(err)
		if status := objects[0].Object("status"); status != nil {
			l.setStatus(objects[0].Ref(), status)
		}
	}
	return l
}

func TestLonghornsBackupsPassTheRealSchemas(t *testing.T) {
	versions := addontest.Versions(t, "longhorn")
	l := startLonghornAPI(t, versions[len(versions)-1])
	describe := func(config string) map[string]sdk.Component {
		components, err := plugins()["backup"]().Describe(t.Context(), &sdk.Setup{
			Config: []byte(config), Board: memhost.DefaultBoard(), Installed: []string{"backup", "longhorn"},
		})
		l.must(err)
		byName := map[string]sdk.Component{}
		for _, component := range components {
			byName[component.Name] = component
		}
		return byName
	}
	l.settle(describe("{}")["backup-longhorn"], "Longhorn's volumes are not backed up")
	components := describe(`{"longhorn": "s3:https://s3.example.com/bucket/site",
		"s3": {"access_key_id": "id", "secret_access_key": "secret"}}`)
	l.backsUp(components["backup-longhorn"])
	l.restores(components["backup-longhorn-restore"])
}

func (l longhornAPI) backsUp(job sdk.Component) {
	for _, link := range []struct{ metered, group string }{{"true", "keelson-no-volume"}, {"false", "default"}} {
		l.Facts.(*memhost.Facts).SetOutput("network", "metered", link.metered)
		objects, err := job.Render(l.t.Context(), l.Host)
		l.must(err)
		l.must(l.Kube.Apply(l.t.Context(), objects...))
		if got := objects[1].Strings("spec", "groups"); !slices.Equal(got, []string{link.group}) {
			l.t.Errorf("with metered %s, the job takes %v", link.metered, got)
		}
	}
	l.settle(job, "Longhorn has not reached s3://bucket@us-east-1/site")
	l.setStatus(longhornObject("BackupTarget", "default"), sdk.Object{"available": true})
	l.setStatus(longhornObject("Volume", "kept"), sdk.Object{"lastBackupAt": "2020-01-01T00:00:00Z"})
	l.settle(job, "true [Longhorn has made no backup of kept for over 12h0m0s]")
}

func (l longhornAPI) restores(restore sdk.Component) {
	lost, kept := longhornObject("Volume", "lost"), longhornObject("Volume", "kept")
	pv := sdk.Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: "pv"}
	attachment := sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "VolumeAttachment", Name: "csi"}
	before := l.get(pv)
	l.settle(restore, "true []")

	l.must(l.WriteFile("/var/lib/keelson/backup/state.json", []byte(`{"longhornPending": true}`), 0o600))
	l.settle(restore, "Longhorn to read the backups of the lost volume lost")
	if l.get(pv) == nil {
		l.t.Fatal("the PersistentVolume is deleted before a backup is found")
	}
	l.setStatus(longhornObject("BackupVolume", "lost-1"),
		sdk.Object{"lastBackupName": "newer", "lastSyncedAt": "1970-01-01T00:00:01Z"})
	l.settle(restore, "Longhorn to delete what is left of volume lost")
	if tie := l.get(lost).Object("status", "kubernetesStatus"); tie.String("pvName")+tie.String("pvcName") != "" {
		l.t.Fatalf("Longhorn would delete %v with the volume", tie)
	}
	l.must(l.Kube.Delete(l.t.Context(), longhornObject("Replica", "lost-r"), sdk.DeleteOptions{}))
	l.must(l.MergePatch(l.t.Context(), lost, sdk.Object{"metadata": sdk.Object{"finalizers": nil}}))
	l.settle(restore, "Longhorn to restore volume lost")
	if spec := l.get(lost).Object("spec"); !strings.Contains(spec.String("fromBackup"), "backup=newer") ||
		spec.String("nodeID") != "" || l.get(pv) != nil || l.get(attachment) != nil {
		l.t.Fatalf("while it restores, there are %v, %v and %v", spec, l.get(pv), l.get(attachment))
	}
	l.setStatus(lost, sdk.Object{"restoreInitiated": true, "restoreRequired": false})
	l.settle(restore, "true []")
	if got, want := fmt.Sprint(l.get(pv).Object("spec")), fmt.Sprint(before.Object("spec")); got != want {
		l.t.Errorf("the PersistentVolume has %s, want %s", got, want)
	}
	if l.get(kept).String("spec", "fromBackup") != "" {
		l.t.Error("the volume on the disk that was moved over is replaced")
	}
}
