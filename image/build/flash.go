package build

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/pkg/archive/compression"

	"keelson.dev/keelson/image/build/output"
)

const (
	slotStep = 128 << 20
	// The kubelet evicts pods once less than this share of the images' filesystem is free.
	evictionPercent = 15
)

// defaultSlot leaves later releases room to grow by half, since slots cannot.
func defaultSlot(root int64) int64 { return (root*3/2 + slotStep - 1) / slotStep * slotStep }

// peak assumes that the next release is as large as this one, and shares nothing with it.
func peak(r Report, storedImages, reserve int64) []Row {
	system := Row{"this release and the next", 2 * r.Image}
	if r.Slot > 0 {
		system = Row{"two root slots and the boot partition", 2*r.Slot + output.DiskOverhead}
	}
	persistent := []Row{
		{"the next release, waiting to be written", r.Image},
		{"both releases' images in containerd", 2 * storedImages},
		{"logs, etcd and volumes (build.reserve)", reserve},
	}
	free := Row{"free space that the kubelet insists on", total(persistent) * evictionPercent / (100 - evictionPercent)}
	return append(append([]Row{system}, persistent...), free)
}

func (r Report) checkFlash() error {
	if need := total(r.Peak); need > r.Flash {
		return fmt.Errorf("an upgrade needs %s at its peak, %s more than build.flash; "+
			"take something out, or lower build.reserve or build.os.slot_size",
			mebibytes(need), mebibytes(need-r.Flash))
	}
	return nil
}

// storedImages is what containerd needs for the images: each blob, and each layer unpacked.
func (b *Builder) storedImages() (int64, error) {
	stored, err := b.Parts.Images.Size()
	if err != nil {
		return 0, err
	}
	for _, node := range b.Parts.Images {
		if node.Source == "" {
			continue
		}
		size, err := unpackedSize(node.Source)
		if err != nil {
			return 0, fmt.Errorf("measure the layer %s: %w", filepath.Base(node.Source), err)
		}
		stored += size
	}
	return stored, nil
}

func unpackedSize(blob string) (int64, error) {
	file, err := os.Open(blob)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	plain, err := compression.DecompressStream(file)
	if err != nil {
		return 0, err
	}
	defer func() { _ = plain.Close() }()
	return io.Copy(io.Discard, plain)
}
