package etcd

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"keelson.dev/keelson/plugins/internal/boltdb"
)

var errForeign = errors.New("it is not etcd's")

// Verify reads every key of a database that no etcd has open. It leaves bbolt's
// own check alone: that runs in a goroutine where a bad page ends the process.
func Verify(file string) error {
	return withDatabase(file, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			if tx.Bucket([]byte("key")) == nil || tx.Bucket([]byte("meta")) == nil {
				return errForeign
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
