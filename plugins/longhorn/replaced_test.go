package longhorn

import (
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// withReplacedDisk has node-1 find a new disk where volume v had one of its two replicas.
func withReplacedDisk(t *testing.T) *plugintest.Device {
	t.Helper()
	device := deployed(t, newest(t), "")
	mirror(device)
	put(device, "Node", "node-1", healthyNode)
	addontest.Set(device, own("Node", "node-1"), sdk.Object{"diskUUID": "node-1", "conditions": []any{
		sdk.Object{"type": "Ready", "status": "False", "reason": "DiskFilesystemChanged"},
	}}, "status", "diskStatus", "d")
	vouch(device, "new")
	return device
}

func vouch(device *plugintest.Device, id string) {
	addontest.Set(device, sdk.NodeRef("node-1"), seenDisks{homeDir: {ID: id}}.annotation(), "metadata",
		"annotations", wellknown.LonghornDisks)
}

func TestAReplacedDiskIsForgotten(t *testing.T) {
	device := withReplacedDisk(t)
	wantDrift(t, device.Check(name), "replaced on node node-1")
	device.Apply(name)
	const patch = "patch Node longhorn-system/node-1"
	wantWrites(t, device, "delete Replica longhorn-system/node-1", patch, patch)
	if disks := device.Kube.Object(own("Node", "node-1")).Object("spec", "disks"); len(disks) > 0 {
		t.Errorf("the disks are %v", disks)
	}
}

func TestADiskThatMayMatterIsNotForgotten(t *testing.T) {
	const last = "last copy of volume v (claim app/data)"
	set := func(ref sdk.Ref, value any, path ...string) func(*plugintest.Device) {
		return func(d *plugintest.Device) { addontest.Set(d, ref, value, path...) }
	}
	for title, c := range map[string]struct {
		change func(*plugintest.Device)
		want   string
	}{
		"it is only unmounted":      {func(d *plugintest.Device) { vouch(d, "node-1") }, "to be ready"},
		"its node has said nothing": {func(d *plugintest.Device) { vouch(d, "") }, "to be ready"},
		"the other copy failed":     {set(own("Replica", "node-2"), "now", "spec", "failedAt"), last},
		"the other node is off":     {set(sdk.NodeRef("node-2"), []any{}, "status", "conditions"), last},
		"the other disk went too":   {set(own("Node", "node-2"), []any{}, "status", "diskStatus", "d", "conditions"), last},
		"its only copy failed": {func(d *plugintest.Device) {
			d.Kube.Drop(own("Replica", "node-2"))
			addontest.Set(d, own("Replica", "node-1"), "now", "spec", "failedAt")
		}, last},
		"it has a backing image": {func(d *plugintest.Device) {
			put(d, "BackingImage", "b", "status: {diskFileStatusMap: {node-1: {state: unknown}}}")
		}, "backing image b"},
	} {
		t.Run(title, func(t *testing.T) {
			device := withReplacedDisk(t)
			c.change(device)
			addontest.WantWait(t, device.Check(name), c.want)
			device.Apply(name)
			wantWrites(t, device)
		})
	}
}
