package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const snapshotsName = "etcd-snapshots"

// A snapshot contains these, and the authorities below pki/.
const (
	databaseName        = "etcd.db"
	clusterSettingsName = "cluster.json"
)

func archive() snapshots.Archive {
	names := snapshots.Archive{clusterSettingsName, databaseName}
	for _, name := range authorityFiles() {
		names = append(names, path.Join("pki", name))
	}
	return names
}

// historyFile is in a folder that every release moves to a backup folder with the cluster's state.
const historyFile = backupDir + "/snapshots.json"

func (d *driver) newSnapshotter(started time.Time) *snapshots.Snapshotter {
	return &snapshots.Snapshotter{
		Config: d.config.Snapshots, Started: started, Archive: archive(), HistoryFile: historyFile,
		Gather: d.gather, Belongs: listsThisMember, Authorities: publicAuthorities,
	}
}

// publicAuthorities has the host look again when they are replaced.
func publicAuthorities(ctx context.Context, host *sdk.Host) ([]byte, error) {
	var all []byte
	for _, a := range authorities() {
		public, err := host.ReadFile(ctx, path.Join(pkiDir, a.public))
		if err != nil {
			return nil, err
		}
		all = append(all, public...)
	}
	return all, nil
}

// listsThisMember tells the running cluster's snapshots from others. Each founding
// and each restore gives the member a new ID, or else the cluster a new CA.
func listsThisMember(ctx context.Context, host *sdk.Host, dir string) (bool, error) {
	q, err := localQuorum(ctx, host)
	if err != nil {
		return false, err
	}
	own, _ := q.Own()
	members, _ := etcd.MembersIn(filepath.Join(dir, databaseName)) // a damaged one lists nobody
	_, listed := members.Find(func(m etcd.Member) bool { return m.ID == own.ID })
	return listed && hasStoredCA(host, dir), nil
}

func hasStoredCA(host *sdk.Host, dir string) bool {
	ca, _ := os.ReadFile(filepath.Join(dir, "pki", clusterCA().public)) // none is nobody's
	return bootstrap.SameAuthority(string(ca), storedCA(host))
}

func (d *driver) gather(ctx context.Context, host *sdk.Host, dir string) error {
	local, err := localEtcd(ctx, host)
	if err != nil {
		return err
	}
	database := filepath.Join(dir, databaseName)
	if err := store.WriteSynced(database, func(to io.Writer) error { return local.Snapshot(ctx, to) }); err != nil {
		return err
	}
	return errors.Join(etcd.Verify(database), d.describeData(ctx, host, dir))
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
