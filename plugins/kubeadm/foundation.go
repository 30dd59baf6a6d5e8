package kubeadm

import (
	"context"
	"errors"
	"path/filepath"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const foundationKey = "foundation"

func (e *engine) foundation(ctx context.Context, host *sdk.Host) (controlplane.Foundation, error) {
	f := controlplane.NewFoundation(e.board.Cluster, e.release.version)
	r, err := readPodRecord(ctx, host)
	if len(r.Pods) > 0 {
		f.Version = r.Pods.newest().Tag()
	}
	return f, err
}

// describeData puts beside a copy of etcd's database what a restore needs with it.
func (e *engine) describeData(ctx context.Context, host *sdk.Host, dir string) error {
	f, err := e.foundation(ctx, host)
	if err != nil {
		return err
	}
	return errors.Join(
		keelson.WriteJSON(&sdk.Host{Root: dir}, foundationName, f),
		copyFiles(host.Path(pkiDir), filepath.Join(dir, "pki"), authorityFiles()...))
}

// keepFoundation refuses a change that a cluster with data cannot follow, and records any other.
func (e *engine) keepFoundation(ctx context.Context, host *sdk.Host, hasData bool) error {
	before, err := readState[controlplane.Foundation](ctx, host, foundationKey)
	membership, _ := readRecord(ctx, host) // cluster-membership reports a damaged one
	if err == nil && (before == controlplane.Foundation{} || (!hasData && len(membership.Peers) == 0)) {
		err = host.State.Delete(ctx, podRecordKey) // it was an earlier cluster's
	}
	if err != nil {
		return err
	}
	now, err := e.foundation(ctx, host)
	if err != nil {
		return err
	}
	if hasData && before != (controlplane.Foundation{}) {
		if err := errors.Join(before.Allows(now), e.checkImageVersion(ctx, host)); err != nil {
			return sdk.Permanent(err)
		}
	}
	if before == now {
		return nil
	}
	return writeState(ctx, host, foundationKey, now)
}

// checkImageVersion lets an older image run the control plane that it finds, under its own kubelet.
func (e *engine) checkImageVersion(ctx context.Context, host *sdk.Host) error {
	r, err := readPodRecord(ctx, host)
	running, kept := r.Pods[apiServer]
	switch {
	case !kept:
		return err
	case e.release.number.Compare(running.Version) < 0:
		return controlplane.CheckKubelet(e.release.number, running.Version)
	}
	return controlplane.CheckMove(running.Version, e.release.after(running.Version).number)
}
