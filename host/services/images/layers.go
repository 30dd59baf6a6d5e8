package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk"
)

// storeLayers copies the layers that containerd lacks out of the archive.
func (i *importer) storeLayers(ctx context.Context) error {
	if i.image.from.Format.Compressed() {
		return i.streamLayers(ctx)
	}
	for _, layer := range i.image.Layers {
		body, err := i.image.from.OpenLayer(layer)
		if err != nil {
			return err
		}
		written, err := i.storeBlob(ctx, layer.Descriptor, body, nil, true)
		_ = body.Close() // it was only read
		if err != nil {
			return err
		}
		if !written {
			i.meter.advance(layer.Descriptor.Size)
		}
	}
	return nil
}

// streamLayers reads a compressed archive until this image is complete. It
// stores the other images' layers that go by and leaves the stream where it is
// for them, so that the archive is decompressed once however it is asked for.
func (i *importer) streamLayers(ctx context.Context) error {
	from := i.image.from
	unlock, err := lock(ctx, i.meter, &i.archives, from.Path)
	if err != nil {
		return err
	}
	defer unlock()
	wanted, err := i.absentLayers(ctx)
	if err != nil || len(wanted) == 0 {
		return err
	}
	if stream := i.lease.takeStream(from); stream != nil {
		if err := i.readOn(ctx, stream, wanted); !errors.Is(err, io.EOF) {
			return err
		}
	}
	stream, err := archive.OpenStream(from.Path)
	if err != nil {
		return i.damaged(err)
	}
	if err = i.readOn(ctx, stream, wanted); errors.Is(err, io.EOF) && len(wanted) > 0 {
		return i.damaged(fmt.Errorf("%s is not in it", slices.Min(slices.Collect(maps.Keys(wanted)))))
	}
	return err
}

// absentLayers returns members of the archive, and leases the layers that are there.
func (i *importer) absentLayers(ctx context.Context) (map[string]bool, error) {
	absent := map[string]bool{}
	for _, layer := range i.image.Layers {
		err := i.protect(ctx, "content", layer.Descriptor.Digest.String())
		if err == nil {
			_, err = i.client.ContentStore().Info(ctx, layer.Descriptor.Digest)
		}
		switch {
		case errdefs.IsNotFound(err):
			absent[layer.Member] = true
		case err != nil:
			return nil, err
		default:
			i.meter.advance(layer.Descriptor.Size)
		}
	}
	return absent, nil
}

func (i *importer) protect(ctx context.Context, kind, id string) error {
	return i.client.LeasesService().AddResource(ctx, leases.Lease{ID: leaseID}, leases.Resource{Type: kind, ID: id})
}

// readOn deletes from wanted what it stores, and keeps or closes the stream.
func (i *importer) readOn(ctx context.Context, stream *archive.Stream, wanted map[string]bool) (err error) {
	known := map[string]archive.Layer{}
	for _, image := range i.image.from.Images {
		for _, layer := range image.Layers {
			known[layer.Member] = layer
		}
	}
	for len(wanted) > 0 && err == nil {
		err = i.readMember(ctx, stream, known, wanted)
	}
	if err == nil && len(i.image.from.Images) > 1 && ctx.Err() == nil {
		i.lease.keepStream(i.image.from, stream)
	} else {
		stream.Close()
	}
	return err
}

func (i *importer) readMember(
	ctx context.Context, stream *archive.Stream, known map[string]archive.Layer, wanted map[string]bool,
) error {
	member, err := stream.Next()
	if errors.Is(err, io.EOF) {
		return err
	} else if err != nil {
		return i.damaged(err)
	}
	if layer, ok := known[member]; ok {
		_, err := i.storeBlob(ctx, layer.Descriptor, stream, nil, wanted[member])
		// Another image's bad layer is for that image to report.
		if err != nil && (wanted[member] || !errors.Is(err, sdk.ErrPermanent)) {
			return err
		}
		if delete(wanted, member); len(wanted) == 0 {
			return nil
		}
	}
	// What is skipped takes time too, and must not look like a freeze.
	for ctx.Err() == nil {
		if _, err := io.CopyN(io.Discard, stream, chunkSize); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return i.damaged(err)
		}
		i.meter.advance(0)
	}
	return ctx.Err()
}
