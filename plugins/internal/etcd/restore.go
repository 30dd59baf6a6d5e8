package etcd

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// revisionBump is more than a cluster writes between two snapshots.
const revisionBump = 1_000_000_000

// Detach makes a database forget its cluster, so that an etcd which finds it
// with no log founds a new one on the same keys. Revisions jump ahead and are
// marked as compacted: whoever watched the old cluster has to list again.
// A file that may be damaged goes through [Salvage] first.
//
// etcdutl's snapshot.Restore does this too, but links much of etcd's server, whose
// initialisers run in every plugin's process. At v3.7.0 that adds 2.6 MiB to the
// program and 1.5 MiB to each idle process, or about 27 MiB with 17 plugins.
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
				return errNotEtcd
			}
			revision := uint64(revisionBump)
			if newest, _ := keys.Cursor().Last(); len(newest) >= 8 {
				revision += binary.BigEndian.Uint64(newest)
			}
			// A revision is spelled as its main part, an underscore and its sub part.
			bumped := binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, revision), '_'), 0)
			return errors.Join(
				keys.Put(bumped, []byte{}),
				meta.Put([]byte("scheduledCompactRev"), bumped),
				meta.Put([]byte("consistent_index"), make([]byte, 8)),
			)
		})
	})
}

const (
	// usualSnapshotCount is kubeadm's. With any lower one, etcd has truncated its log by then too.
	usualSnapshotCount = 10_000
	// parallelWrites lets etcd sync many entries together.
	parallelWrites = 128
)

// FillLog must be called before a member is added. After [Detach] the log
// does not contain the data, yet etcd sends a new member its database only once it
// has truncated that log: until then the new member would vote with no data.
// So a short log is filled with entries that change nothing, past etcd's
// snapshot-count, which may be 0 for the usual one.
func (c Client) FillLog(ctx context.Context, snapshotCount uint64) error {
	const margin = 200
	status, err := c.status(ctx)
	applied, wanted := status.GetRaftAppliedIndex(), max(snapshotCount, usualSnapshotCount)+margin
	if err != nil || status.GetHeader().GetRevision() < revisionBump || applied >= wanted {
		return err
	}
	err = c.withConn(func(conn grpc.ClientConnInterface) error {
		writes, failed := errgroup.WithContext(ctx)
		writes.SetLimit(parallelWrites)
		for index := applied; index < wanted && failed.Err() == nil; index++ {
			writes.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				_, err := pb.NewKVClient(conn).DeleteRange(ctx, &pb.DeleteRangeRequest{Key: []byte("/keelson/nothing")})
				return err
			})
		}
		return cmp.Or(writes.Wait(), ctx.Err())
	})
	if err != nil {
		return fmt.Errorf("fill the log of the restored etcd: %w", err)
	}
	return nil
}
