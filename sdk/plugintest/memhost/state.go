package memhost

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
)

// State implements [sdk.State].
type State struct {
	core   *core
	values map[string][]byte
}

// Set gives a key a value, as if from an earlier boot.
func (s *State) Set(key, value string) {
	defer s.core.lock()()
	s.values[key] = []byte(value)
}

// Value returns a key's value, or "".
func (s *State) Value(key string) string {
	defer s.core.lock()()
	return string(s.values[key])
}

// Get returns a key's value.
func (s *State) Get(ctx context.Context, key string) ([]byte, error) {
	return ask(ctx, s.core, "State.Get", func() ([]byte, error) {
		if value, found := s.values[key]; found {
			return bytes.Clone(value), nil
		}
		return nil, fmt.Errorf("state %s: %w", key, sdk.ErrNotFound)
	})
}

// Put keeps a value.
func (s *State) Put(ctx context.Context, key string, value []byte) error {
	return s.core.do(ctx, "State.Put", func() error {
		if key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
			return sdk.Permanent(fmt.Errorf("state key %q must be lower-case letters, digits, dots and dashes", key))
		}
		if had, found := s.values[key]; !found || !bytes.Equal(had, value) {
			s.values[key] = bytes.Clone(value)
			s.core.wrote("put state %s", key)
		}
		return nil
	})
}

// Delete forgets a key.
func (s *State) Delete(ctx context.Context, key string) error {
	return s.core.do(ctx, "State.Delete", func() error {
		if _, found := s.values[key]; found {
			delete(s.values, key)
			s.core.wrote("delete state %s", key)
		}
		return nil
	})
}
