package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk"
)

const (
	// chunkSize is what one round trip to containerd carries.
	chunkSize = 1 << 20
	// These labels are the references that containerd's collector follows.
	contentReference  = "containerd.io/gc.ref.content."
	snapshotReference = "containerd.io/gc.ref.snapshot."
)

func (i *importer) storeDocuments(ctx context.Context) error {
	documents := i.image.Documents()
	for n, document := range documents {
		labels := map[string]string{}
		switch n {
		case len(documents) - 1:
			labels = i.configLabels()
		case len(documents) - 2:
			labels[contentReference+"config"] = i.image.Config.Descriptor.Digest.String()
			for at, layer := range i.image.Layers {
				labels[fmt.Sprint(contentReference, "l.", at)] = layer.Descriptor.Digest.String()
			}
		default:
			// Not "m.0", which may refer to another platform for someone else.
			labels[contentReference+"keelson"] = documents[n+1].Descriptor.Digest.String()
		}
		if err := i.storeDocument(ctx, document, labels); err != nil {
			return err
		}
	}
	return nil
}

func (i *importer) configLabels() map[string]string {
	chain := i.image.Chain()
	if len(chain) == 0 {
		return nil
	}
	return map[string]string{snapshotReference + i.options.Snapshotter: chain[len(chain)-1].String()}
}

func (i *importer) storeDocument(ctx context.Context, document archive.Document, labels map[string]string) error {
	written, err := i.storeBlob(ctx, document.Descriptor, bytes.NewReader(document.Content), labels, false)
	if err != nil || written {
		return err
	}
	stored, err := content.ReadBlob(ctx, i.client.ContentStore(), document.Descriptor)
	if err != nil || !bytes.Equal(stored, document.Content) {
		return errors.Join(fmt.Errorf("containerd's copy of %s is corrupt", document.Descriptor.Digest), err)
	}
	return i.relabel(ctx, document.Descriptor, labels)
}

func (i *importer) relabel(ctx context.Context, blob ocispec.Descriptor, labels map[string]string) error {
	if len(labels) == 0 {
		return nil // no paths would mean all of them
	}
	_, err := i.client.ContentStore().Update(ctx, content.Info{Digest: blob.Digest, Labels: labels}, labelPaths(labels)...)
	return err
}

// storeBlob leaves body unread if containerd has the blob, and leases it either way.
func (i *importer) storeBlob(
	ctx context.Context, blob ocispec.Descriptor, body io.Reader, labels map[string]string, counted bool,
) (written bool, err error) {
	unlock, err := lock(ctx, i.meter, &i.blobs, blob.Digest)
	if err != nil {
		return false, err
	}
	defer unlock()
	store, ref := i.client.ContentStore(), "keelson-"+blob.Digest.String()
	writer, err := i.openWriter(ctx, ref, blob)
	if errdefs.IsAlreadyExists(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = i.copyBlob(writer, blob, body, counted)
	if err == nil {
		err = writer.Commit(ctx, blob.Size, blob.Digest, content.WithLabels(labels))
	}
	_ = writer.Close() // the commit has decided
	if err == nil || errdefs.IsAlreadyExists(err) {
		return err == nil, nil
	}
	_ = store.Abort(ctx, ref) // frees the space; the next writer starts over anyway
	if errdefs.IsFailedPrecondition(err) {
		return false, i.damaged(fmt.Errorf("blob %s does not match its digest", blob.Digest))
	}
	return false, err
}

// openWriter never resumes: after a power cut, the bytes of an unfinished blob
// are not those that were written.
func (i *importer) openWriter(ctx context.Context, ref string, blob ocispec.Descriptor) (content.Writer, error) {
	store := i.client.ContentStore()
	if _, err := store.Status(ctx, ref); !errdefs.IsNotFound(err) {
		_ = store.Abort(ctx, ref) // opening it reports what is wrong
	}
	return content.OpenWriter(ctx, store, content.WithRef(ref), content.WithDescriptor(blob))
}

func (i *importer) copyBlob(writer content.Writer, blob ocispec.Descriptor, body io.Reader, counted bool) error {
	status, err := writer.Status()
	if err != nil {
		return err
	}
	// containerd starts at the end if it still has the file, though no record of it.
	if status.Offset != blob.Size {
		status.Offset = 0
		if err := writer.Truncate(0); err != nil {
			return err
		}
	}
	buffer := make([]byte, min(chunkSize, blob.Size))
	for left := blob.Size - status.Offset; left > 0; {
		chunk := buffer[:min(chunkSize, left)]
		if _, err := io.ReadFull(body, chunk); err != nil {
			return i.damaged(err)
		}
		if _, err := writer.Write(chunk); err != nil {
			return err
		}
		left -= int64(len(chunk))
		if counted {
			i.meter.advance(int64(len(chunk)))
		} else {
			i.meter.advance(0)
		}
	}
	return nil
}

func (i *importer) damaged(err error) error {
	if !archive.IsDamage(err) || i.image.from == nil {
		return err
	}
	return sdk.Permanent(fmt.Errorf("%s is damaged: %w; replace it", i.image.from.Path, err))
}

// dropCorruptBlobs has containerd forget its copies that do not match their digest.
func (i *importer) dropCorruptBlobs(ctx context.Context, blobs []ocispec.Descriptor) (dropped bool, err error) {
	store := i.client.ContentStore()
	for _, blob := range blobs {
		if _, err := store.Info(ctx, blob.Digest); err != nil || !i.corrupt(ctx, blob) {
			continue
		}
		i.log.Warn("replacing a corrupt blob", "image", i.image.name, "blob", blob.Digest)
		if err := store.Delete(ctx, blob.Digest); err != nil {
			return false, err
		}
		dropped = true
	}
	if !dropped {
		return false, nil
	}
	return true, i.collect(ctx)
}

func (i *importer) corrupt(ctx context.Context, blob ocispec.Descriptor) bool {
	stored, err := i.client.ContentStore().ReaderAt(ctx, blob)
	if err != nil {
		return false
	}
	defer func() { _ = stored.Close() }()
	verifier, body := blob.Digest.Verifier(), content.NewReader(stored)
	for buffer := make([]byte, chunkSize); err == nil; i.meter.advance(0) {
		var n int
		n, err = body.Read(buffer)
		_, _ = verifier.Write(buffer[:n]) // a hash takes every write
	}
	// If the read failed because containerd is gone, so will the deletion.
	return !verifier.Verified() && ctx.Err() == nil
}
