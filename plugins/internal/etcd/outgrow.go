package etcd

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
)

const (
	// usualSnapshotCount is kubeadm's. Any lower one has cut the log by then too.
	usualSnapshotCount = 10_000
	// fillers write at once, so that etcd syncs many entries together.
	fillers = 128
)

// OutgrowRestore must precede a new member. After [Detach] the log does not
// account for the data, yet etcd sends a newcomer its database only once it has
// cut the start off that log: before then the newcomer would vote with no data.
// So a young log is filled with entries that change nothing, past etcd's
// snapshot-count, which may be 0 for the usual one.
func (c Client) OutgrowRestore(ctx context.Context, snapshotCount uint64) error {
	const header, revision, appliedIndex, key, margin = 1, 3, 7, 1, 200
	status, err := c.call(ctx, "Maintenance/Status", nil)
	applied, wanted := status.number(appliedIndex), max(snapshotCount, usualSnapshotCount)+margin
	if err != nil || status.part(header).number(revision) < revisionLeap || applied >= wanted {
		return err
	}
	conn, err := c.connect()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var (
		filling sync.WaitGroup
		index   atomic.Uint64
	)
	index.Store(applied)
	request, failures := message{}.withText(key, "/keelson/nothing"), make([]error, fillers)
	for i := range failures {
		filling.Go(func() {
			for failures[i] == nil && index.Add(1) <= wanted {
				asking, cancel := context.WithTimeout(ctx, answerWithin)
				failures[i] = conn.Invoke(asking, "/etcdserverpb.KV/DeleteRange", &request, new(message), grpc.ForceCodec(verbatim{}))
				cancel()
			}
		})
	}
	filling.Wait()
	if err := cmp.Or(failures...); err != nil {
		return fmt.Errorf("fill the log of the restored etcd at %s: %w", c.Address, err)
	}
	return nil
}
