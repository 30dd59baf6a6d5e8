package state

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// formatVersion is the version of the envelope around every value.
const formatVersion = 1

var (
	errDamaged = errors.New("damaged")
	errNewer   = errors.New("a newer release wrote it; boot that release again")
)

type envelope struct {
	Version int    `json:"version"`
	SHA256  string `json:"sha256"`
	Value   []byte `json:"value"`
}

func checksum(value []byte) string {
	sum := sha256.Sum256(value)
	return hex.EncodeToString(sum[:])
}

func readValue(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var stored envelope
	err = json.Unmarshal(data, &stored)
	switch {
	case stored.Version > formatVersion:
		return nil, fmt.Errorf("%s has format %d and this release reads up to %d: %w",
			path, stored.Version, formatVersion, errNewer)
	case err != nil || stored.SHA256 != checksum(stored.Value):
		return nil, fmt.Errorf("%s: %w", path, errDamaged)
	}
	return stored.Value, nil
}

func writeValue(path string, value []byte) error {
	data, err := json.Marshal(envelope{Version: formatVersion, SHA256: checksum(value), Value: value})
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'), 0o600)
}

// Load decodes a JSON value. A key that has none gives the zero value.
func Load[V any](ctx context.Context, bucket Bucket, key string) (V, error) {
	var value V
	data, err := bucket.Get(ctx, key)
	if errors.Is(err, sdk.ErrNotFound) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("read state %s in %s: %w", key, bucket.dir, err)
	}
	return value, nil
}

// Save stores a value as JSON.
func Save[V any](ctx context.Context, bucket Bucket, key string, value V) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode state %s: %w", key, err)
	}
	return bucket.Put(ctx, key, data)
}
