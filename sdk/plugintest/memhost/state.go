package memhost

import (
	"bytes"
	"context"
	"fmt"
	"regexp"

	"keelson.dev/keelson/sdk"
)

const maxValue = 4 << 20

var validKey = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,127}$`)

func checkKey(key string) error {
	if !validKey.MatchString(key) {
		return sdk.Permanent(fmt.Errorf("%.80q cannot be a state key: use lower-case letters, digits, dots and dashes", key))
	}
	return nil
}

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
	return read(ctx, s.core, "State.Get", func() ([]byte, error) {
		if err := checkKey(key); err != nil {
			return nil, err
		}
		if value, found := s.values[key]; found {
			return bytes.Clone(value), nil
		}
		return nil, fmt.Errorf("state %s: %w", key, sdk.ErrNotFound)
	})
}

// Put keeps a value.
func (s *State) Put(ctx context.Context, key string, value []byte) error {
	return s.core.do(ctx, "State.Put", func() error {
		if err := checkKey(key); err != nil {
			return err
		}
		if len(value) > maxValue {
			return sdk.Permanent(fmt.Errorf("state %s has %d bytes; the limit is %d", key, len(value), maxValue))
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
		if err := checkKey(key); err != nil {
			return err
		}
		if _, found := s.values[key]; found {
			delete(s.values, key)
			s.core.wrote("delete state %s", key)
		}
		return nil
	})
}
