package longhorn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	// nodeLabel marks the nodes that are prepared, which a witness never is.
	// Longhorn can place its own pods only by a label's equality.
	nodeLabel = "keelson.dev/longhorn"
	// Longhorn takes a new node's disks from these.
	diskLabel      = "node.longhorn.io/create-default-disk"
	diskAnnotation = "node.longhorn.io/default-disks-config"
)

// node prepares this device for Longhorn, and then offers it through its Node.
type node struct {
	config
	taints  []sdk.Taint
	unmount func(path string) error
}

func (n node) apply(ctx context.Context, host *sdk.Host) error {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	if n.config, err = n.withDataDisks(ctx, host); err != nil {
		return err
	}
	if err := n.nameInitiator(host, self.Name); err != nil {
		return err
	}
	mounts, err := mounttable.Read(host)
	if err != nil {
		return err
	}
	if err := makeISCSIDatabase(host, mounts); err != nil {
		return err
	}
	for _, stale := range staleMounts(host, mounts) {
		if err := n.unmount(host.Path(stale)); err != nil {
			return fmt.Errorf("unmount %s, whose volume is gone: %w", stale, err)
		}
		host.Log.Info("unmounted a volume that is gone", "path", stale)
	}
	seen := n.seeDisks(host, mounts)
	before, err := rememberedDisks(ctx, host)
	// A folder made before its disk is mounted would be taken for a new, empty disk.
	if err != nil || !sdk.All(n.checkFilesystems(host, mounts), seen.checkStillMounted(before, mounts)).Ready {
		return err
	}
	for _, dir := range n.folders() {
		if err := os.MkdirAll(host.Path(dir), 0o755); err != nil {
			return fmt.Errorf("make a folder for Longhorn: %w", err)
		}
	}
	if !maps.Equal(seen, before) {
		if err := store.SaveState(ctx, host, disksKey, seen); err != nil {
			return err
		}
	}
	return host.MergePatch(ctx, sdk.NodeRef(self.Name), n.offer(seen))
}

func (n node) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	var err error
	if n.config, err = n.withDataDisks(ctx, host); err != nil {
		return sdk.Status{}, err
	}
	err = errors.Join(host.Watch.Mounts(ctx), host.Watch.Paths(ctx, append(n.diskIDFiles(host), deviceDir)...))
	if err != nil {
		return sdk.Status{}, err
	}
	mounts, err := mounttable.Read(host)
	if err != nil {
		return sdk.Status{}, err
	}
	seen := n.seeDisks(host, mounts)
	before, err := rememberedDisks(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	status := sdk.All(n.checkISCSI(host, mounts), n.checkFilesystems(host, mounts), seen.checkStillMounted(before, mounts))
	if stale := staleMounts(host, mounts); len(stale) > 0 {
		return sdk.Drifted("%s is still mounted, but its volume is gone", stale[0]), nil
	} else if !status.Ready {
		return status, nil
	}
	for _, dir := range n.folders() {
		if _, err := os.Stat(host.Path(dir)); errors.Is(err, fs.ErrNotExist) {
			return sdk.Drifted("%s is missing", dir), nil
		}
	}
	offered, err := checkOffer(ctx, host, n.offer(seen))
	return sdk.All(status, offered), err
}

func (n node) folders() []string {
	dirs := []string{homeDir}
	for _, d := range n.disks() {
		dirs = append(dirs, d.Path)
	}
	return dirs
}

// offer returns the labels and annotations by which this node's Node offers its disks to Longhorn.
func (n node) offer(seen seenDisks) sdk.Object {
	var disks []offeredDisk
	for _, d := range n.disks() {
		disks = append(disks, offeredDisk{Name: diskName(d.Path), diskSpec: diskSpec{
			Path: d.Path, Type: "filesystem", AllowScheduling: true, Reserved: int64(d.Reserved),
			Tags: append([]string{}, d.Tags...),
		}})
	}
	text, _ := json.Marshal(disks) // plain data
	var taints tolerations
	for _, taint := range n.taints {
		taints = append(taints, taint.ID())
	}
	return nodeMetadata("true", "config", string(text), seen.annotation(), taints.String())
}

// withdrawal returns the merge patch that removes them.
func withdrawal() sdk.Object { return nodeMetadata(nil, nil, nil, nil, nil) }

func nodeMetadata(prepared, diskMode, disks, diskIDs, taints any) sdk.Object {
	return sdk.Object{"metadata": sdk.Object{
		"labels": sdk.Object{nodeLabel: prepared, diskLabel: diskMode},
		"annotations": sdk.Object{
			diskAnnotation: disks, wellknown.LonghornDisks: diskIDs, taintsAnnotation: taints, sdk.HoldsData: nil,
		},
	}}
}

func checkOffer(ctx context.Context, host *sdk.Host, offer sdk.Object) (sdk.Status, error) {
	live, err := host.OwnNode(ctx)
	if live == nil {
		return sdk.Waiting("the kubelet to register this node"), sdk.IgnoreNotFound(err)
	}
	for _, table := range []string{"labels", "annotations"} {
		for key, value := range offer.Object("metadata", table) {
			if live.Get("metadata", table, key) != value {
				return sdk.Drifted("node %s lacks the labels and annotations that give its disks to Longhorn", live.Ref().Name), nil
			}
		}
	}
	return sdk.Ready(), nil
}

// remove takes Longhorn's pods off this node. It looks for volumes itself,
// because on a worker the cluster's component is not asked.
func (n node) remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	if _, err := addon.Data(ctx, host, removal, all("Volume")); err != nil || removal.DryRun {
		return sdk.Ready(), err
	}
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	return sdk.Ready(), host.MergePatch(ctx, sdk.NodeRef(self.Name), withdrawal())
}

// deviceData names only Longhorn's own entries on a disk, which may contain other files too.
func (n node) deviceData() sdk.DeviceData {
	data := sdk.DeviceData{Paths: []string{homeDir}}
	for _, dir := range n.folders() {
		for _, entry := range []string{"replicas", "backing-images", "engine-binaries", "longhorn-disk.cfg"} {
			data.Paths = append(data.Paths, path.Join(dir, entry))
		}
	}
	return data
}
