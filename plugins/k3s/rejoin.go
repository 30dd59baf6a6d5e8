package k3s

import (
	"context"
	"fmt"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// removedDir keeps the data from before the last removal.
const removedDir = etcdDir + "-removed"

// isRemoved goes by the file that k3s writes when etcd has removed its member. k3s then runs on with no etcd.
func isRemoved(ctx context.Context, host *sdk.Host) bool {
	_, err := host.ReadFile(ctx, tombstoneFile)
	return err == nil
}

// prepareRejoin clears the way for a server that etcd has removed, or that has lost its data.
func (d *driver) prepareRejoin(ctx context.Context, host *sdk.Host, r joinState) error {
	if isRemoved(ctx, host) {
		if r.Joined = true; d.joinAddress(r) == "" {
			return sdk.Permanent(fmt.Errorf(`etcd has removed this member (%s): `+
				`set cluster.endpoint for it to join again, or erase it with "keelson reset"`, tombstoneFile))
		}
		// The join state comes first: with cluster-init and no data, k3s would found a second cluster.
		if err := d.update(ctx, host, func(r *joinState) { r.Joined = true }); err != nil {
			return err
		}
		if err := store.Erase(host, removedDir); err != nil {
			return err
		}
		return store.MoveIfPresent(host.Path(etcdDir), host.Path(removedDir))
	}
	if len(r.Peers) == 0 || exists(host, etcdLog) {
		return nil
	}
	// k3s does not join while etcd lists its name.
	q, _ := peersQuorum(ctx, host, r) // without a quorum it cannot join either, and is started again
	if old, listed := q.Own(); listed && !q.At(old.Address()).Listening(ctx) {
		return q.RemoveSafely(ctx, old)
	}
	return nil
}
