package membership

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"

	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/sdk"
)

// Snapshot takes one that is never rotated away.
func (l *Lifecycle) Snapshot(ctx context.Context, host *sdk.Host) (string, error) {
	return l.Snapshots.Take(ctx, host, "manual")
}

// Restore stages a snapshot or, given nil, the node's own data. The next boot makes a cluster of one from that.
func (l *Lifecycle) Restore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	l.Snapshots.Lock()
	defer l.Snapshots.Unlock()
	if role := l.Board.Node.Role; role != sdk.ControlPlane {
		return fmt.Errorf(
			`a %s cannot be a cluster of one: use a control plane, or set node.role = "control-plane" on a witness`, role)
	}
	if err := l.RequireNoChange(host); err != nil {
		return err
	}
	s, _ := l.Engine.State(ctx, host) // StageRestore decides whether a damaged one is an obstacle
	if err := l.RequireAlone(ctx, host, s.Peers); err != nil {
		return err
	}
	staged := host.Path(l.StagedDir)
	if err := os.RemoveAll(staged); err != nil {
		return err
	}
	if err := l.Engine.StageRestore(ctx, host, snapshot); err != nil {
		return errors.Join(err, os.RemoveAll(staged))
	}
	return l.Record(host, nodestate.Change{
		Why: "restore the cluster", Backup: nodestate.DatedLabel("before-restore"), Restore: true, Survivor: snapshot == nil,
	})
}

// RequireLostQuorum refuses to restore from the node's own data while its etcd works.
func (l *Lifecycle) RequireLostQuorum(ctx context.Context, host *sdk.Host) error {
	if _, err := l.LocalQuorum(ctx, host); err == nil {
		return errors.New("etcd has its quorum, so there is nothing to bring back")
	}
	return nil
}

// RequireAlone refuses to make a second cluster beside one that runs.
func (l *Lifecycle) RequireAlone(ctx context.Context, host *sdk.Host, peers []netip.Addr) error {
	cluster, err := l.Remote(ctx, host, peers)
	if err != nil {
		return err
	}
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	for _, peer := range cluster.peers {
		if peer != node.Address && cluster.etcdRuns(ctx, peer) {
			return fmt.Errorf(`the etcd member at %s is running: have it leave, or power it off, first`, peer)
		}
	}
	return l.requireFreeEndpoint(ctx, host, *cluster, node.Address)
}

// requireFreeEndpoint finds the members whose addresses the node does not know.
func (l *Lifecycle) requireFreeEndpoint(ctx context.Context, host *sdk.Host, cluster Remote, own netip.Addr) error {
	if cluster.endpoint == "" {
		return nil
	}
	cluster.servers = []string{cluster.endpoint}
	_, cause := cluster.apiServers(ctx, own)
	// Once pods run here, an answer that names no other server may be this node's own.
	mayBeOwn := cause != nil && !errors.Is(cause, errOtherCluster) && l.InUse(host)
	if mayBeOwn || errors.Is(cause, errSilence) {
		return nil
	}
	return fmt.Errorf("a cluster answers at %s: power its control planes off first", cluster.endpoint)
}
