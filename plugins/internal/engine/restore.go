package engine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
)

// Restoration is the change that puts in place a snapshot or, for a survivor, the node's own data.
func Restoration(survivor bool) Change {
	return Change{Why: "restore the cluster", Aside: DatedLabel("before-restore"), Restore: true, Survivor: survivor}
}

// RequireRestorable refuses a node that cannot be a cluster of one, or is busy with another change.
func (d Disk) RequireRestorable(host *sdk.Host, role sdk.Role) error {
	if role != sdk.ControlPlane {
		return fmt.Errorf(`a %s cannot be a cluster of one: use a control plane, or set node.role = "control-plane" on a witness`, role)
	}
	return d.RequireNoChange(host)
}

// RequireAlone refuses to make a second cluster beside one that runs.
func (d Disk) RequireAlone(ctx context.Context, host *sdk.Host, cluster *Remote) error {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	for _, peer := range cluster.peers {
		if peer != node.Address && etcd.Listening(ctx, peer) {
			return fmt.Errorf(`the etcd member at %s is running: have it leave, or power it off, first`, peer)
		}
	}
	return d.requireFreeEndpoint(ctx, host, *cluster, node.Address)
}

// requireFreeEndpoint finds the members whose addresses the node does not know.
func (d Disk) requireFreeEndpoint(ctx context.Context, host *sdk.Host, cluster Remote, own netip.Addr) error {
	if cluster.endpoint == "" {
		return nil
	}
	cluster.servers = []string{cluster.endpoint}
	_, cause := cluster.APIServers(ctx, own)
	// Once pods run here, an answer that names no other server may be this node's own.
	mayBeOwn := cause != nil && !errors.Is(cause, errStranger) && d.InUse(host)
	if mayBeOwn || errors.Is(cause, errSilence) {
		return nil
	}
	return fmt.Errorf("a cluster answers at %s: power its control planes off first", cluster.endpoint)
}
