package publish

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk/private/channel"
)

// errConflict means that another publisher has written the channel since this one read it.
var errConflict = errors.New("conflict")

// store is one channel's place in a location.
type store interface {
	// read fails with fs.ErrNotExist if there is no channel.
	read(ctx context.Context) (stored, error)
	// upload does nothing if the file is there. The file appears whole or not at all.
	upload(ctx context.Context, f file) error
	// write replaces the channel in one step. Where the storage can tell, it fails with errConflict unless found is there.
	write(ctx context.Context, found stored, signed []byte, offers []channel.Offer) error
	delete(ctx context.Context, offer channel.Offer) error
}

// stored is a channel's file. It is empty if there is none.
type stored struct {
	signed []byte
	etag   string
}

func openStore(location channel.Location, name string, note func(string)) (store, error) {
	switch location.Kind {
	case channel.Folder:
		return folder{location, name, note}, nil
	case channel.Bucket:
		return openBucket(location, name, note)
	case channel.Registry:
		return openRegistry(location, name, note)
	}
	return nil, fmt.Errorf("%s is a web server, which can only be read; publish to the folder that it serves", location)
}

func uploading(f file) string {
	return "uploading " + f.path
}
