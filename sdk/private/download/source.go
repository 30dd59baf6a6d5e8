package download

import (
	"context"
	"fmt"
	"io"
	"os"

	"keelson.dev/keelson/sdk"
)

// ToEnd is the length of all that follows an offset.
const ToEnd = -1

// Source is where a file comes from. An error that is not [sdk.ErrPermanent] is worth a retry.
type Source interface {
	// Open reads up to length bytes from an offset.
	Open(ctx context.Context, offset, length int64) (*Body, error)
}

// Body is a part of a file.
type Body struct {
	io.ReadCloser
	// Size is that of the whole file, or -1 if it is unknown.
	Size int64
	// Ranged is false if the source sends the file from its start, whichever part is asked for.
	Ranged bool
}

// Read returns a part that fits in memory, and the size of the whole file. The part is shorter at the file's end.
// With an error, it is what arrived before that.
func Read(ctx context.Context, from Source, offset, length int64) (part []byte, size int64, err error) {
	body, err := from.Open(ctx, offset, length)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = body.Close() }()
	part, err = io.ReadAll(body)
	return part, body.Size, err
}

// LocalFile is a [Source] at a path, such as on a USB stick.
type LocalFile string

// Open implements [Source].
func (f LocalFile) Open(_ context.Context, offset, length int64) (*Body, error) {
	info, err := os.Stat(string(f))
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a file", f)
	}
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	file, err := os.Open(string(f))
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	part := limit(io.NewSectionReader(file, offset, info.Size()), file, length)
	return &Body{ReadCloser: part, Size: info.Size(), Ranged: true}, nil
}

func limit(content io.Reader, closer io.Closer, length int64) io.ReadCloser {
	if length != ToEnd {
		content = io.LimitReader(content, length)
	}
	return struct {
		io.Reader
		io.Closer
	}{content, closer}
}
