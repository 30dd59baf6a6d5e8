package upgrade

import (
	"cmp"
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// usualHead is enough for a manifest that names a hundred images.
const usualHead = 16 << 10

// openSource returns where the release is to be had, and a function that ends the connection to it.
func (c config) openSource(
	ctx context.Context, host *sdk.Host, request upgrade.Order,
) (from download.Source, disconnect func(), err error) {
	if request.File != "" {
		return download.LocalFile(host.Path(request.File)), func() {}, nil
	}
	server, err := download.FromURL(ctx, host, request.URL, c.DownloadRate)
	if err != nil {
		return nil, nil, err
	}
	return server, server.Close, nil
}

// readHead also returns the size of the whole file, or -1 if that is unknown.
func readHead(ctx context.Context, from download.Source) (head artifact.Head, size int64, err error) {
	for length := int64(usualHead); ; length *= 4 {
		start, size, readErr := download.Read(ctx, from, 0, length)
		if head, err = artifact.ParseHead(start); err == nil {
			return head, size, nil
		}
		if readErr != nil || int64(len(start)) < length || length >= artifact.MaxHead {
			return head, 0, cmp.Or(readErr, sdk.Permanent(err))
		}
	}
}

// member is a part of a release's file, as a source of its own.
type member struct {
	file         download.Source
	offset, size int64
}

func rootIn(file download.Source, head artifact.Head) member {
	return member{file, int64(len(head.Bytes)), head.Manifest.Root.Size}
}

func indexIn(file download.Source, head artifact.Head) member {
	return member{file, int64(len(head.Bytes)) + head.Manifest.Root.Size, head.Manifest.Index.Size}
}

func (m member) Open(ctx context.Context, offset, length int64) (*download.Body, error) {
	if length == download.ToEnd {
		length = m.size - offset
	}
	body, err := m.file.Open(ctx, m.offset+offset, length)
	if err == nil {
		body.Size = m.size
	}
	return body, err
}
