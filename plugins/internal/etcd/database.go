package etcd

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"keelson.dev/keelson/plugins/internal/boltdb"
)

var errNotEtcd = errors.New("it is not etcd's")

// Verify reads every key of a database that no etcd has open. It does not use
// bbolt's own check: that runs in a goroutine where a bad page ends the process.
func Verify(file string) error {
	return withDatabase(file, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			if tx.Bucket([]byte("key")) == nil || tx.Bucket([]byte("meta")) == nil {
				return errNotEtcd
			}
			return tx.ForEach(verifyBucket)
		})
	})
}

func verifyBucket(name []byte, bucket *bbolt.Bucket) error {
	var previous []byte
	finder := bucket.Cursor()
	return bucket.ForEach(func(key, value []byte) error {
		if found, _ := finder.Seek(key); bytes.Compare(previous, key) >= 0 || !bytes.Equal(found, key) {
			return fmt.Errorf("the keys of the bucket %.20q are out of order", name)
		}
		previous = key
		crc32.ChecksumIEEE(value) // faults if the value lies outside the file
		return nil
	})
}

func withDatabase(file string, readOnly bool, use func(*bbolt.DB) error) (err error) {
	// On a damaged page bbolt panics, or reads past the file that it has mapped.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("the database %s is unusable: %w", file, err)
		}
	}()
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: readOnly, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.View(boltdb.RequireTree); err != nil {
		return err
	}
	return use(db)
}

// MembersIn reads the list of members from a database that no etcd has open.
func MembersIn(file string) (members Members, err error) {
	err = withDatabase(file, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket([]byte("members"))
			if bucket == nil {
				return errNotEtcd
			}
			return bucket.ForEach(func(_, value []byte) error {
				var stored struct {
					ID       uint64
					Name     string
					PeerURLs []string
				}
				if err := json.Unmarshal(value, &stored); err != nil {
					return err
				}
				members = append(members, Member{ID: formatID(stored.ID), Name: stored.Name, PeerURLs: stored.PeerURLs})
				return nil
			})
		})
	})
	return members, err
}

// Revision returns the number of the last write to a database, and fails if there was none.
func Revision(file string) (revision uint64, err error) {
	err = withDatabase(file, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			if keys := tx.Bucket([]byte("key")); keys != nil {
				cursor := keys.Cursor()
				// The one without a value is the marker that Detach adds.
				for key, value := cursor.Last(); len(key) >= 8; key, value = cursor.Prev() {
					if len(value) > 0 {
						revision = binary.BigEndian.Uint64(key)
						return nil
					}
				}
			}
			return errors.New("it contains no keys")
		})
	})
	return revision, err
}

// IsTemporary says whether an error is temporary or about the disk, and not about the file's content.
func IsTemporary(err error) bool {
	temporary := []error{bolterrors.ErrTimeout, syscall.ENOSPC, syscall.EROFS, syscall.ENOMEM, fs.ErrPermission}
	return slices.ContainsFunc(temporary, func(kind error) bool { return errors.Is(err, kind) })
}
