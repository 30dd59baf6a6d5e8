package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/bbolt"
)

// Snapshot writes the member's database, and checks it against the digest that etcd sends last.
func (c Client) Snapshot(ctx context.Context, to io.Writer) error {
	const blob = 3
	digest := sha256.New()
	var last []byte
	err := c.stream(ctx, "Maintenance/Snapshot", nil, func(chunk message) error {
		_, err := io.MultiWriter(to, digest).Write(last)
		last = chunk.part(blob)
		return err
	})
	if err != nil {
		return fmt.Errorf("read etcd's snapshot: %w", err)
	}
	if !bytes.Equal(last, digest.Sum(nil)) {
		return errors.New("etcd's snapshot does not match its digest")
	}
	return nil
}

// revisionLeap is more than a cluster writes between two snapshots.
const revisionLeap = 1_000_000_000

// Detach makes a database forget its cluster, so that an etcd which finds it
// with no log founds a new one on the same keys. Revisions leap ahead and are
// marked as compacted: whoever watched the old cluster has to list again.
// A file that may be damaged goes through [Salvage] first.
func Detach(file string) error {
	return withDatabase(file, false, func(db *bbolt.DB) error {
		return db.Update(func(tx *bbolt.Tx) error {
			for _, name := range []string{"members", "members_removed", "alarm"} {
				if tx.Bucket([]byte(name)) != nil {
					if err := tx.DeleteBucket([]byte(name)); err != nil {
						return err
					}
				}
			}
			keys, meta := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta"))
			if keys == nil || meta == nil {
				return errForeign
			}
			revision := uint64(revisionLeap)
			if newest, _ := keys.Cursor().Last(); len(newest) >= 8 {
				revision += binary.BigEndian.Uint64(newest)
			}
			// A revision is spelled as its main part, an underscore and its sub part.
			leap := binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, revision), '_'), 0)
			return errors.Join(
				keys.Put(leap, []byte{}),
				meta.Put([]byte("scheduledCompactRev"), leap),
				meta.Put([]byte("consistent_index"), make([]byte, 8)),
			)
		})
	})
}
