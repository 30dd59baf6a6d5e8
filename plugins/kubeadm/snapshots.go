package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"

	"keelson.dev/keelson/sdk"
	keelson "keelson.dev/keelson/sdk/engine"
	"keelson.dev/keelson/sdk/engine/etcd"
)

const snapshotsName = "etcd-snapshots"

// A snapshot holds these, and the authorities below pki/.
const (
	databaseName   = "etcd.db"
	foundationName = "cluster.json"
)

func archive() keelson.Archive {
	names := keelson.Archive{foundationName, databaseName}
	for _, name := range authorityFiles() {
		names = append(names, path.Join("pki", name))
	}
	return names
}

func (o operator) Snapshot(ctx context.Context, host *sdk.Host) (string, error) {
	return o.snapshots.Take(ctx, host, "manual")
}

func (e *engine) gather(ctx context.Context, host *sdk.Host, dir string) error {
	local, err := localEtcd(ctx, host)
	if err != nil {
		return err
	}
	database := filepath.Join(dir, databaseName)
	if err := keelson.WriteSynced(database, func(to io.Writer) error { return local.Snapshot(ctx, to) }); err != nil {
		return err
	}
	return errors.Join(etcd.Verify(database), e.describeData(ctx, host, dir))
}

// unpack fills a folder with a snapshot, and verifies it.
func unpack(from io.Reader, dir string) error {
	if err := archive().Unpack(from, dir); err != nil {
		return err
	}
	for _, a := range authorities() {
		if err := a.verify(filepath.Join(dir, "pki")); err != nil {
			return fmt.Errorf("%s: %w", a.key, err)
		}
	}
	return etcd.Verify(filepath.Join(dir, databaseName))
}
