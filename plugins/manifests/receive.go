package manifests

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/download"
)

func (i *installation) receive(ctx context.Context, blobs []appbundle.Blob) error {
	var before, total int64
	for _, blob := range blobs {
		total += blob.Size
	}
	report := everySecond(func(done int64) {
		if !i.isUnfinished() {
			i.cancel(errCancelled)
		}
		if done += before; total >= 1<<20 {
			i.say(fmt.Sprintf("%s %s to arrive: %d%% of %d MiB", i.name, i.version, done*100/total, total>>20), fmt.Sprint(done))
		}
	})
	for _, blob := range blobs {
		adopted, err := i.store.Adopt(ctx, blob)
		extent, carried := i.head.Extents[blob]
		switch {
		case adopted || err != nil:
		case !carried:
			err = i.missingBase()
		case extent.Gzipped:
			err = i.receiveGzipped(ctx, blob, section{i.file, extent})
		default:
			err = i.store.Receive(ctx, blob, section{i.file, extent}, report)
		}
		if errors.Is(err, appstore.ErrDamaged) {
			return fmt.Errorf("the bundle is damaged: its blob %.12s %w; copy it again", blob.SHA256, err)
		} else if err != nil {
			return err
		}
		before += blob.Size
	}
	return nil
}

func (i *installation) receiveGzipped(ctx context.Context, blob appbundle.Blob, from section) error {
	if from.Size > 2*blob.Size+1024 { // more than gzip makes of anything
		return appstore.ErrDamaged
	}
	gzipped, _, err := download.Read(ctx, from, 0, download.ToEnd)
	if err != nil {
		return err
	}
	var content []byte
	if plain, err := gzip.NewReader(bytes.NewReader(gzipped)); err == nil {
		content, _ = io.ReadAll(io.LimitReader(plain, blob.Size+1)) // the checksum decides
	}
	return i.store.Put(blob, content)
}
