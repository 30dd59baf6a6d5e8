package publish

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/durable"
)

// partialName is the same for every upload, so the next one clears up after one that was killed.
const partialName = ".uploading"

// folder is a store that a web server or a stick can serve as it is.
type folder struct {
	location channel.Location
	name     string
	note     func(string)
}

func (f folder) dir() string { return filepath.Join(f.location.Path, f.name) }

func (f folder) read(ctx context.Context) (stored, error) {
	found, err := channel.Client{Location: f.location, Name: f.name}.Fetch(ctx, channel.Copy{})
	return stored{signed: found.Signed}, err
}

func (f folder) upload(ctx context.Context, from file) error {
	dest := f.location.Address(f.name, from.offer)
	return f.locked(ctx, func() error {
		if info, err := os.Stat(dest); err == nil && info.Size() == from.offer.File.Size {
			return nil
		}
		f.note(uploading(from))
		partial := filepath.Join(f.dir(), partialName)
		if err := copyFile(partial, from.path); err != nil {
			return errors.Join(err, durable.Remove(partial))
		}
		return durable.Rename(partial, dest)
	})
}

func copyFile(dest, source string) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	out, err := os.Create(dest)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	// A web server reads it as another user.
	return errors.Join(err, out.Chmod(0o644), out.Sync(), out.Close())
}

func (f folder) write(ctx context.Context, found stored, signed []byte, _ []channel.Offer) error {
	index := filepath.Join(f.dir(), channel.IndexName)
	return f.locked(ctx, func() error {
		if err := expect(ctx, f, found.signed); err != nil {
			return err
		}
		before, absent := os.Stat(index)
		if err := durable.WriteFile(index, signed, 0o644); err != nil || absent != nil {
			return err
		}
		// Web servers and rsync tell a change by the time in whole seconds, and FAT32 counts in twos.
		after, err := os.Stat(index)
		if least := before.ModTime().Add(2 * time.Second); err == nil && after.ModTime().Before(least) {
			return os.Chtimes(index, time.Time{}, least)
		}
		return err
	})
}

func (f folder) delete(_ context.Context, offer channel.Offer) error {
	return durable.Remove(f.location.Address(f.name, offer))
}

func (f folder) locked(ctx context.Context, work func() error) error {
	if err := durable.MkdirAll(f.dir(), 0o755); err != nil {
		return err
	}
	lock := flock.New(f.dir(), flock.SetFlag(os.O_RDONLY))
	held, err := lock.TryLock()
	if err == nil && !held {
		f.note("waiting for another publisher to finish with " + f.dir())
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	if err != nil {
		return err
	}
	return errors.Join(work(), lock.Close())
}
