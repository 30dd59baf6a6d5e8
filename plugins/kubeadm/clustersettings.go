package kubeadm

import (
	"context"
	"errors"
	"path/filepath"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const clusterSettingsKey = "foundation"

func (d *driver) clusterSettings(ctx context.Context, host *sdk.Host) (controlplane.ClusterSettings, error) {
	f := controlplane.NewClusterSettings(d.board.Cluster, d.release.version)
	r, err := readPodState(ctx, host)
	if len(r.Pods) > 0 {
		f.Version = r.Pods.newest().Tag()
	}
	return f, err
}

// describeData puts beside a copy of etcd's database what a restore needs with it.
func (d *driver) describeData(ctx context.Context, host *sdk.Host, dir string) error {
	f, err := d.clusterSettings(ctx, host)
	if err != nil {
		return err
	}
	return errors.Join(
		store.WriteJSON(&sdk.Host{Root: dir}, clusterSettingsName, f),
		copyFiles(host.Path(pkiDir), filepath.Join(dir, "pki"), authorityFiles()...))
}

// keepClusterSettings refuses a change that a cluster with data cannot follow, and records any other.
func (d *driver) keepClusterSettings(ctx context.Context, host *sdk.Host, hasData bool) error {
	before, err := store.LoadState[controlplane.ClusterSettings](ctx, host, clusterSettingsKey)
	r, _ := readJoinState(ctx, host) // cluster-membership reports a damaged one
	if err == nil && (before == controlplane.ClusterSettings{} || (!hasData && len(r.Peers) == 0)) {
		err = host.State.Delete(ctx, podStateKey) // it was an earlier cluster's
	}
	if err != nil {
		return err
	}
	now, err := d.clusterSettings(ctx, host)
	if err != nil {
		return err
	}
	if hasData && before != (controlplane.ClusterSettings{}) {
		if err := errors.Join(before.Allows(now), d.checkImageVersion(ctx, host)); err != nil {
			return sdk.Permanent(err)
		}
	}
	if before == now {
		return nil
	}
	return store.SaveState(ctx, host, clusterSettingsKey, now)
}

// checkImageVersion lets an older image run the control plane that it finds, under its own kubelet.
func (d *driver) checkImageVersion(ctx context.Context, host *sdk.Host) error {
	r, err := readPodState(ctx, host)
	running, kept := r.Pods[apiServer]
	switch {
	case !kept:
		return err
	case d.release.number.Compare(running.Version) < 0:
		return controlplane.CheckKubelet(d.release.number, running.Version)
	}
	return controlplane.CheckMove(running.Version, d.release.after(running.Version).number)
}
