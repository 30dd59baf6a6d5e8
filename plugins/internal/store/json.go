package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// ReadJSON takes a missing file for the zero value.
func ReadJSON[T any](ctx context.Context, host *sdk.Host, file string) (value T, err error) {
	data, err := host.ReadFile(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s is damaged (%w): move it away", file, err)
	}
	return value, nil
}

// WriteJSON writes a file that is for root alone.
func WriteJSON[T any](host *sdk.Host, file string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return host.WriteFile(file, data, 0o600)
}

// BackupOf names the second copy of a file that nothing could rebuild. It stands
// in for a damaged file but not for a missing one, so a deletion keeps its meaning.
func BackupOf(file string) string { return file + ".spare" }

// WriteWithBackup is [WriteJSON] twice. The backup copy comes first, so it is never the older.
func WriteWithBackup[T any](host *sdk.Host, file string, value T) error {
	if err := WriteJSON(host, BackupOf(file), value); err != nil {
		return err
	}
	return WriteJSON(host, file, value)
}

// ReadWithBackup is [ReadJSON] that makes do with the backup copy.
func ReadWithBackup[T any](ctx context.Context, host *sdk.Host, file string) (T, error) {
	value, err := ReadJSON[T](ctx, host, file)
	if err != nil && isWhole(host, BackupOf(file)) {
		return ReadJSON[T](ctx, host, BackupOf(file))
	}
	return value, err
}

// UpdateWithBackup changes the value as it is by then, so that no other update is lost.
// The lock is on the file's folder, since each reload makes an engine's components anew.
func UpdateWithBackup[T any](ctx context.Context, host *sdk.Host, file string, change func(*T)) error {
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
	value, err := ReadWithBackup[T](ctx, host, file)
	if err != nil {
		return err
	}
	change(&value)
	return WriteWithBackup(host, file, value)
}

// RemoveWithBackup deletes both copies.
func RemoveWithBackup(host *sdk.Host, file string) error {
	return errors.Join(durable.Remove(host.Path(file)), durable.Remove(host.Path(BackupOf(file))))
}

// OneCopyDamaged says whether a file or its backup copy has to be written again from the other, as an update does.
func OneCopyDamaged(host *sdk.Host, file string) bool {
	found, _ := Exists(host, file)
	return found && isWhole(host, file) != isWhole(host, BackupOf(file))
}

func isWhole(host *sdk.Host, file string) bool {
	content, err := os.ReadFile(host.Path(file))
	return err == nil && json.Valid(content)
}
