package store

import (
	"context"
	"encoding/json"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// LoadState decodes a JSON value from the plugin's state. It returns the zero value if there is none.
func LoadState[T any](ctx context.Context, host *sdk.Host, key string) (value T, _ error) {
	text, err := host.State.Get(ctx, key)
	if err != nil {
		return value, sdk.IgnoreNotFound(err)
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("read the state %q: %w", key, err)
	}
	return value, nil
}

// SaveState stores a value in the plugin's state, as JSON.
func SaveState[T any](ctx context.Context, host *sdk.Host, key string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return host.State.Put(ctx, key, text)
}
