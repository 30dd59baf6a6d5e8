package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	layertar "github.com/containerd/containerd/v2/pkg/archive"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/services/images/archive"
)

// extracts reports whether an image's layers can go from its archive straight into their snapshots. That takes
// about half the work of copying them to containerd first, and a first boot is short of processor time.
func (s *Store) extracts(image carried) bool {
	// Only these keep a layer as a plain folder.
	plainFolders := s.options.Snapshotter == "overlayfs" || s.options.Snapshotter == "native"
	return plainFolders && !image.from.Format.Compressed()
}

// extract unpacks a layer from the archive into a prepared snapshot, and syncs it.
func (i *importer) extract(ctx context.Context, layer archive.Layer, snapshot mount.Mount) error {
	body, err := i.image.from.OpenLayerTar(ctx, layer, func(int) { i.meter.advance(0) })
	if err != nil {
		return i.damaged(fmt.Errorf("blob %s cannot be read: %w", layer.Descriptor.Digest, err))
	}
	defer func() { _ = body.Close() }() // it was only read
	digester := digest.SHA256.Digester()
	verified := io.TeeReader(body, digester.Hash())
	folder, options := destination(snapshot)
	_, applyErr := layertar.Apply(ctx, folder, verified, options...)
	// Reading to the end also tells a damaged layer from a full disk.
	if _, err := io.Copy(io.Discard, verified); err != nil {
		return i.damaged(fmt.Errorf("blob %s cannot be read: %w", layer.Descriptor.Digest, err))
	}
	if digester.Digest() != layer.DiffID {
		return i.damaged(fmt.Errorf("blob %s does not unpack to %s", layer.Descriptor.Digest, layer.DiffID))
	}
	if applyErr != nil {
		return applyErr
	}
	return syncFilesystem(folder)
}

// destination finds the folder that a mount of the snapshot would write to, so that none is needed.
func destination(snapshot mount.Mount) (folder string, options []layertar.ApplyOpt) {
	if snapshot.Type != "overlay" {
		return snapshot.Source, nil
	}
	options = append(options, layertar.WithConvertWhiteout(layertar.OverlayConvertWhiteout))
	for _, option := range snapshot.Options {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "upperdir":
			folder = value
		case "lowerdir":
			options = append(options, layertar.WithParents(strings.Split(value, ":")))
		}
	}
	return folder, options
}

func syncFilesystem(folder string) error {
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))), dir.Close())
}
