package build

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
)

// appImages puts the images that an add-on names, and those made of its disks, into a new OCI layout.
func (b *Builder) appImages(
	ctx context.Context, components []sdk.Component, diskFiles map[string]string, options gather.Options, layout string,
) ([]appbundle.Image, error) {
	named := map[string]string{}
	for _, reference := range appbundle.NamedImages(components) {
		if name, err := archive.Normalize(reference); err == nil {
			named[name] = reference
		}
	}
	disks := map[string]string{}
	for reference, file := range diskFiles {
		name, _ := archive.Normalize(reference) // or nothing names it
		if named[name] == "" {
			return nil, fmt.Errorf("--disk %s: the add-on names no such image; "+
				"give it to a DataVolume as source.registry.url: docker://%[1]s, with pullMethod: node", reference)
		}
		disks[name] = file
	}
	maps.DeleteFunc(named, func(name, reference string) bool {
		return disks[name] != "" || b.omits(name) || b.omits(reference)
	})
	names := slices.Sorted(maps.Keys(named))
	if _, _, err := gather.Images(ctx, options, names, layout); err != nil {
		return nil, err
	}
	images, err := appbundle.ReadLayout(layout, names)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		b.cache.Note("packing the disk " + disks[name])
		image, err := oci.Disk{Name: name, Arch: b.Settings.Arch, File: disks[name]}.AddTo(ctx, layout)
		if err != nil {
			return nil, fmt.Errorf("--disk %s: %w", name, err)
		}
		images = append(images, image)
	}
	return images, nil
}
