package manifests

import (
	"context"
	"maps"
	"slices"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
)

// sharingComponent serves the versions that run from the store to the cluster's other nodes.
func (a *apps) sharingComponent() sdk.Component {
	c := a.exchange.Component(a.offer)
	apply := c.Apply
	c.Apply = func(ctx context.Context, host *sdk.Host) error {
		// Having read this, it is applied again for each change, without the backoff of repeated repairs.
		if _, err := host.Facts.Output(ctx, filesName, outputWork); sdk.IgnoreNotFound(err) != nil {
			return err
		}
		return apply(ctx, host)
	}
	return sitefiles.KeptAwake(c)
}

func (a *apps) offer(ctx context.Context, host *sdk.Host) (files []sitefiles.File, _ error) {
	if err := host.Watch.Paths(ctx, localFile, appstore.FoldersDir); err != nil {
		return nil, err
	}
	local := readLocal(host.Path(localFile))
	for _, name := range slices.Sorted(maps.Keys(local.Apps)) {
		v := local.Apps[name].Installed
		if v == nil {
			continue
		}
		m, _ := a.store.Manifest(v.Manifest) // or it has nothing to offer
		for _, blob := range append([]appbundle.Blob{v.Manifest}, m.Blobs()...) {
			if a.store.Has(blob) {
				files = append(files, sitefiles.File{SHA256: blob.SHA256, Size: blob.Size, Path: appstore.BlobPath(blob)})
			}
		}
	}
	return files, nil
}
