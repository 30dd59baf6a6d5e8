package etcd

import (
	"errors"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"keelson.dev/keelson/sdk/private/durable"
)

// batchBytes bounds the memory that a copy takes.
const batchBytes = 16 << 20

// Salvage copies a database that may be damaged key by key into a new file, which
// may replace it. It fails unless it has keys and all can be read. Only such a copy is safe
// to open for writing: [Verify] does not see damage to the pages' accounting.
func Salvage(from, to string) (err error) {
	if _, err := Revision(from); err != nil {
		return err
	}
	partial := to + ".partial"
	if err := errors.Join(durable.MkdirAll(filepath.Dir(to), 0o700), os.RemoveAll(partial)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(partial)) }()
	if err := copyKeys(from, partial); err != nil {
		return err
	}
	if err := Verify(partial); err != nil {
		return err
	}
	return durable.Rename(partial, to)
}

func copyKeys(from, to string) error {
	return withDatabase(from, true, func(damaged *bbolt.DB) (err error) {
		fresh, err := bbolt.Open(to, 0o600, nil)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, fresh.Close()) }()
		return bbolt.Compact(fresh, damaged, batchBytes)
	})
}
