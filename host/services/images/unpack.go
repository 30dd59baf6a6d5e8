package images

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/diff"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// layerLabel is on the snapshots that need no second look. It is set by the
	// commit that follows the sync, so a power cut cannot leave it on short files.
	layerLabel = "keelson.dev/layer"
	synced     = "synced"
	// adopted is a layer that someone else unpacked and a container still uses.
	adopted = "adopted"

	// measureEvery is long because measuring a snapshot walks all its files.
	measureEvery = 3 * time.Second
)

// unpack makes the image's snapshots. With redo it first discards those that
// were unpacked by others, who by default do not sync.
func (i *importer) unpack(ctx context.Context, redo bool) error {
	chain := i.image.Chain()
	for _, id := range slices.Backward(chain) {
		if err := i.protect(ctx, "snapshots/"+i.options.Snapshotter, id.String()); err != nil {
			return err
		}
		if !redo {
			continue
		}
		if err := i.discardUnsynced(ctx, id); err != nil {
			return fmt.Errorf("discard the unsynced layer %s: %w", id, err)
		}
	}
	var parent digest.Digest
	for n, layer := range i.image.Layers {
		if err := i.unpackLayer(ctx, layer, chain[n], parent); err != nil {
			return fmt.Errorf("unpack layer %s: %w", layer.Descriptor.Digest, err)
		}
		i.meter.advance(layer.Descriptor.Size)
		if i.direct {
			i.meter.advance(layer.Descriptor.Size) // for the copy that was left out
		}
		parent = chain[n]
	}
	return nil
}

func (i *importer) discardUnsynced(ctx context.Context, id digest.Digest) error {
	unsynced := func() (bool, error) {
		info, err := i.snapshots.Stat(ctx, id.String())
		if errdefs.IsNotFound(err) {
			return false, nil
		}
		return err == nil && info.Labels[layerLabel] == "", err
	}
	// Looking first avoids a wait for whoever is unpacking a shared layer.
	if found, err := unsynced(); !found {
		return err
	}
	unlock, err := lock(ctx, i.meter, &i.layers, id)
	if err != nil {
		return err
	}
	defer unlock()
	if found, err := unsynced(); !found {
		return err
	}
	if err = i.snapshots.Remove(ctx, id.String()); errdefs.IsFailedPrecondition(err) {
		i.log.Warn("keeping a layer that was unpacked by someone else and is in use", "image", i.image.name, "layer", id)
		labels := map[string]string{layerLabel: adopted}
		_, err = i.snapshots.Update(ctx, snapshots.Info{Name: id.String(), Labels: labels}, labelPaths(labels)...)
		return err
	} else if err != nil {
		return err
	}
	// Removing a snapshot takes it off the lease.
	return i.protect(ctx, "snapshots/"+i.options.Snapshotter, id.String())
}

func (i *importer) unpackLayer(ctx context.Context, layer archive.Layer, id, parent digest.Digest) error {
	unlock, err := lock(ctx, i.meter, &i.layers, id)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := i.snapshots.Stat(ctx, id.String()); !errdefs.IsNotFound(err) {
		return err
	}
	key := fmt.Sprintf(snapshots.UnpackKeyFormat, rand.Text(), id)
	if err = i.apply(ctx, layer, key, parent); err == nil {
		err = i.snapshots.Commit(ctx, id.String(), key, snapshots.WithLabels(map[string]string{layerLabel: synced}))
	}
	if err != nil {
		_ = i.snapshots.Remove(ctx, key) // else it goes with the lease
	}
	if errdefs.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (i *importer) apply(ctx context.Context, layer archive.Layer, key string, parent digest.Digest) error {
	mounts, err := i.snapshots.Prepare(ctx, key, parent.String())
	// A containerd that was killed can leave a snapshot's folder without its record.
	// The next snapshot gets the same number, and removes the folder as it fails.
	if err != nil && strings.Contains(err.Error(), "failed to rename") {
		mounts, err = i.snapshots.Prepare(ctx, key, parent.String())
	}
	if err != nil {
		return err
	}
	if i.direct {
		return i.extract(ctx, layer, mounts[0])
	}
	measuring, stop := context.WithCancel(ctx)
	defer stop()
	go i.measure(measuring, key)
	applied, err := i.client.DiffService().Apply(ctx, layer.Descriptor, mounts, diff.WithSyncFs(true))
	if err == nil && applied.Digest != layer.DiffID {
		err = i.damaged(fmt.Errorf("the layer unpacks to %s and not to %s", applied.Digest, layer.DiffID))
	}
	return err
}

// measure counts a growing snapshot as progress. containerd reports none.
func (i *importer) measure(ctx context.Context, key string) {
	var last snapshots.Usage
	for wait := measureEvery; retry.Sleep(ctx, wait) == nil; {
		began := time.Now()
		if usage, err := i.snapshots.Usage(ctx, key); err == nil && usage != last {
			last = usage
			i.meter.advance(0)
		}
		wait = min(max(measureEvery, 10*time.Since(began)), freezeLimit/4)
	}
}
