package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// SpareOf names the second copy of a file that nothing could rebuild. It stands
// in for a damaged file but not for a missing one, so a deletion keeps its meaning.
func SpareOf(file string) string { return file + ".spare" }

// WriteWithSpare is [WriteJSON] twice. The spare comes first, so it is never the older.
func WriteWithSpare[T any](host *sdk.Host, file string, value T) error {
	if err := WriteJSON(host, SpareOf(file), value); err != nil {
		return err
	}
	return WriteJSON(host, file, value)
}

// ReadWithSpare is [ReadJSON] that makes do with the spare.
func ReadWithSpare[T any](ctx context.Context, host *sdk.Host, file string) (T, error) {
	value, err := ReadJSON[T](ctx, host, file)
	if err != nil && isWhole(host, SpareOf(file)) {
		return ReadJSON[T](ctx, host, SpareOf(file))
	}
	return value, err
}

// UpdateWithSpare changes the value as it is by then, so that no other update is lost.
// The lock is on the file's folder, since each reload makes an engine's components anew.
func UpdateWithSpare[T any](ctx context.Context, host *sdk.Host, file string, change func(*T)) error {
	dir := host.Path(path.Dir(file))
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", path.Dir(file), err)
	}
	value, err := ReadWithSpare[T](ctx, host, file)
	if err != nil {
		return err
	}
	change(&value)
	return WriteWithSpare(host, file, value)
}

// RemoveWithSpare deletes both copies.
func RemoveWithSpare(host *sdk.Host, file string) error {
	return errors.Join(durable.Remove(host.Path(file)), durable.Remove(host.Path(SpareOf(file))))
}

// OneCopyDamaged says whether a file or its spare has to be written again from the other, as an update does.
func OneCopyDamaged(host *sdk.Host, file string) bool {
	found, _ := Exists(host, file)
	return found && isWhole(host, file) != isWhole(host, SpareOf(file))
}

func isWhole(host *sdk.Host, file string) bool {
	content, err := os.ReadFile(host.Path(file))
	return err == nil && json.Valid(content)
}
