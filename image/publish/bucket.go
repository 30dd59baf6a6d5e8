package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"keelson.dev/keelson/sdk/private/channel"
)

// bucket is a store in S3. It has a folder's layout, so devices can read a public one as a web server.
type bucket struct {
	client         *minio.Client
	location       channel.Location
	bucket, prefix string
	note           func(string)
}

func openBucket(location channel.Location, name string, note func(string)) (store, error) {
	client, err := minio.New(location.Host, &minio.Options{
		// Only the environment: the usual chain goes on to ask a cloud's metadata service.
		Creds:  credentials.NewEnvAWS(),
		Secure: location.Scheme == "https", Region: location.Region, BucketLookup: minio.BucketLookupPath, MaxRetries: 3,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	bucketName, prefix, _ := strings.Cut(location.Path, "/")
	return bucket{client, location, bucketName, path.Join(prefix, name), note}, nil
}

func (b bucket) key(file string) string { return path.Join(b.prefix, file) }

func (b bucket) read(ctx context.Context) (stored, error) {
	body, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.bucket, b.key(channel.IndexName),
		minio.GetObjectOptions{})
	if err != nil {
		return stored{}, b.explain(err)
	}
	signed, err := io.ReadAll(io.LimitReader(body, channel.MaxSize+1))
	return stored{signed, info.ETag}, b.explain(errors.Join(err, body.Close()))
}

func (b bucket) upload(ctx context.Context, f file) error {
	key := b.key(f.offer.FileName())
	info, err := b.client.StatObject(ctx, b.bucket, key, minio.StatObjectOptions{})
	if err == nil && info.Size == f.offer.File.Size {
		return nil
	}
	b.note(uploading(f))
	_, err = b.client.FPutObject(ctx, b.bucket, key, f.path, minio.PutObjectOptions{
		ContentType: "application/x-tar", CacheControl: "max-age=31536000, immutable", SendContentMd5: true,
	})
	return b.explain(err)
}

func (b bucket) write(ctx context.Context, found stored, signed []byte, _ []channel.Offer) error {
	put := func(options minio.PutObjectOptions) error {
		_, err := b.client.PutObject(ctx, b.bucket, b.key(channel.IndexName),
			bytes.NewReader(signed), int64(len(signed)), options)
		return err
	}
	plain := minio.PutObjectOptions{ContentType: "application/json", CacheControl: "max-age=60", SendContentMd5: true}
	conditional := plain
	if found.signed == nil {
		conditional.SetMatchETagExcept("*")
	} else {
		conditional.SetMatchETag(found.etag)
	}
	err := put(conditional)
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusPreconditionFailed, http.StatusConflict:
		return errConflict
	case http.StatusNotImplemented: // conditions came late to S3, and not to all of its imitators
		err = put(plain)
	}
	return b.explain(err)
}

func (b bucket) delete(ctx context.Context, offer channel.Offer) error {
	return b.explain(b.client.RemoveObject(ctx, b.bucket, b.key(offer.FileName()), minio.RemoveObjectOptions{}))
}

func (b bucket) explain(err error) error {
	switch answer := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case answer.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case answer.Code == minio.NoSuchBucket:
		return fmt.Errorf("%s has no bucket %s; create it first", b.location.Host, b.bucket)
	case answer.StatusCode/100 == 3, answer.StatusCode/100 == 4:
		return fmt.Errorf("%s: %w (check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that the region is %s, "+
			"or else add ?region=)", b.location, err, b.location.Region)
	}
	return fmt.Errorf("%s: %w", b.location, err)
}
