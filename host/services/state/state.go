// Package state keeps the few facts that cannot be observed. Each value is
// stored twice with its format version and checksum, so that a damaged file is
// noticed, quarantined and restored.
package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// maxValue keeps state small: it is for intent, not for data.
const maxValue = 4 << 20

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,127}$`)

// Store is a folder of values. It is safe for concurrent use, but by one process only.
type Store struct {
	dir     string
	changes reads.Topics[string]

	// mu is held across syncs. The status must not wait for a disk that hangs.
	mu       sync.Mutex
	damageMu sync.Mutex
	damage   []string
}

// Open returns the store in dir, which the first write makes.
func Open(dir string) *Store { return &Store{dir: dir} }

// Host returns the host's own values.
func (s *Store) Host() Bucket { return Bucket{store: s, dir: filepath.Join(s.dir, "host")} }

// Plugin returns a plugin's values.
func (s *Store) Plugin(name string) Bucket {
	return Bucket{store: s, dir: filepath.Join(s.dir, "plugins", name)}
}

// Damage says what was found damaged since the store was opened.
func (s *Store) Damage() []string {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	return slices.Clone(s.damage)
}

// Bucket is one owner's values. It implements [sdk.State].
type Bucket struct {
	store *Store
	dir   string
}

func (b Bucket) path(key string) (string, error) {
	if !validName.MatchString(key) {
		return "", sdk.Permanent(fmt.Errorf(
			"%.80q cannot be a state key: use lower-case letters, digits, dots and dashes", key))
	}
	return filepath.Join(b.dir, key+".json"), nil
}

// backupOf names the copy that is written second and deleted first, so it is never the newer.
func backupOf(path string) string { return path + "_spare" }

// Get returns a value, or [sdk.ErrNotFound].
func (b Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	path, err := b.path(key)
	if err != nil {
		return nil, err
	}
	b.store.changes.Note(ctx, path)
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	value, err := readValue(path)
	if err != nil && !errors.Is(err, errNewer) {
		value, err = b.store.recover(path, err)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("state %s: %w", key, sdk.ErrNotFound)
	}
	return value, err
}

// Peek is [Bucket.Get] for another process than the store's owner: it repairs nothing.
func (b Bucket) Peek(key string) ([]byte, error) {
	path, err := b.path(key)
	if err != nil {
		return nil, err
	}
	value, err := readValue(path)
	if errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
		return readValue(backupOf(path))
	}
	return value, err
}

// recover answers from the backup copy. The repair is best-effort: the disk may be read-only.
func (s *Store) recover(path string, cause error) ([]byte, error) {
	value, err := readValue(backupOf(path))
	if err != nil && !errors.Is(cause, errDamaged) && !errors.Is(cause, fs.ErrNotExist) {
		return nil, cause // it may be whole, and readable next time
	}
	damaged := !errors.Is(cause, fs.ErrNotExist)
	if damaged {
		_ = durable.Rename(path, path+"_damaged")
	}
	switch {
	case err == nil:
		s.noteDamage(path + " was damaged, and was restored from its backup copy")
		_ = writeValue(path, value)
		return value, nil
	case errors.Is(err, errDamaged):
		_ = durable.Rename(backupOf(path), backupOf(path)+"_damaged")
	case !damaged || !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	s.noteDamage(path + " was damaged beyond repair, and was quarantined")
	return nil, fs.ErrNotExist
}

func (s *Store) noteDamage(sentence string) {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	if !slices.Contains(s.damage, sentence) {
		s.damage = append(s.damage, sentence)
	}
}

// Put stores a value durably. Storing the same value again writes nothing.
func (b Bucket) Put(_ context.Context, key string, value []byte) error {
	if len(value) > maxValue {
		return sdk.Permanent(fmt.Errorf("state %s has %d bytes; the limit is %d", key, len(value), maxValue))
	}
	return b.change(key, func(path string) error {
		if err := durable.MkdirAll(b.dir, 0o700); err != nil {
			return err
		}
		if err := writeValue(path, value); err != nil {
			return err
		}
		return writeValue(backupOf(path), value)
	})
}

// Delete forgets a value.
func (b Bucket) Delete(_ context.Context, key string) error {
	return b.change(key, func(path string) error {
		if err := durable.Remove(backupOf(path)); err != nil {
			return err
		}
		return durable.Remove(path)
	})
}

func (b Bucket) change(key string, write func(path string) error) error {
	path, err := b.path(key)
	if err != nil {
		return err
	}
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	if _, err := readValue(path); errors.Is(err, errNewer) {
		return err
	}
	before, _ := os.ReadFile(path) // absent is a value like any other here
	err = write(path)
	if after, _ := os.ReadFile(path); !slices.Equal(before, after) {
		b.store.changes.Changed(path)
	}
	return err
}
