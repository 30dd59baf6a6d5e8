package engine

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/durable"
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
	if _, whole := readWhole(host, SpareOf(file)); err != nil && whole {
		return ReadJSON[T](ctx, host, SpareOf(file))
	}
	return value, err
}

// RemoveWithSpare deletes both copies.
func RemoveWithSpare(host *sdk.Host, file string) error {
	return errors.Join(durable.Remove(host.Path(file)), durable.Remove(host.Path(SpareOf(file))))
}

// MendSpare returns the work of rewriting a bad copy from the good one, or nil if there is none.
func MendSpare(host *sdk.Host, file string) func() error {
	if found, _ := Exists(host, file); !found {
		return nil
	}
	content, whole := readWhole(host, file)
	switch spare, spareWhole := readWhole(host, SpareOf(file)); {
	case whole == spareWhole:
		return nil
	case whole:
		file = SpareOf(file)
	default:
		content = spare
	}
	return func() error { return host.WriteFile(file, content, 0o600) }
}

func readWhole(host *sdk.Host, file string) ([]byte, bool) {
	content, err := os.ReadFile(host.Path(file))
	return content, err == nil && json.Valid(content)
}
