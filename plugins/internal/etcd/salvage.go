package etcd

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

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

// Revision returns the number of the last write to a database, and fails if there was none.
func Revision(file string) (revision uint64, err error) {
	err = withDatabase(file, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			if keys := tx.Bucket([]byte("key")); keys != nil {
				cursor := keys.Cursor()
				// The one without a value is the mark that Detach leaves.
				for key, value := cursor.Last(); len(key) >= 8; key, value = cursor.Prev() {
					if len(value) > 0 {
						revision = binary.BigEndian.Uint64(key)
						return nil
					}
				}
			}
			return errors.New("it holds no keys")
		})
	})
	return revision, err
}

// IsPassing says whether an error is about the moment or the disk, and not about a file's content.
func IsPassing(err error) bool {
	return slices.ContainsFunc([]error{bolterrors.ErrTimeout, syscall.ENOSPC, syscall.EROFS, syscall.ENOMEM, fs.ErrPermission}, func(kind error) bool {
		return errors.Is(err, kind)
	})
}
