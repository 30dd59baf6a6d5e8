package k3s

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// The files of a snapshot. The log is SQLite's, and empty for etcd.
const (
	aboutName    = "k3s.json"
	databaseName = "database"
	logName      = "database-wal"
)

func archive() snapshots.Archive { return snapshots.Archive{aboutName, databaseName, logName} }

const (
	snapshotsName = "k3s-snapshots"
	// historyFile is in a folder that every release moves to a backup folder with the cluster's state.
	historyFile = dbDir + "/keelson-snapshots.json"
)

func (d *driver) newSnapshotter() *snapshots.Snapshotter {
	return &snapshots.Snapshotter{
		Config: d.config.Snapshots, Started: time.Now(), Archive: archive(), HistoryFile: historyFile,
		Gather: d.gather, Belongs: d.hasOwnCA,
		Authorities: func(ctx context.Context, host *sdk.Host) ([]byte, error) {
			r, err := readJoinState(ctx, host)
			return []byte(r.CA), err
		},
	}
}

// hasOwnCA claims no snapshot under a drop-in, whose CA outlives a reset.
func (d *driver) hasOwnCA(ctx context.Context, host *sdk.Host, dir string) (bool, error) {
	r, err := readJoinState(ctx, host)
	var about joinState
	content, _ := os.ReadFile(filepath.Join(dir, aboutName))
	_ = json.Unmarshal(content, &about) // a damaged one has no CA
	return !d.config.Site.Given() && bootstrap.SameAuthority(about.CA, r.CA), err
}

// gather takes a snapshot of either datastore, whether k3s runs or not.
func (d *driver) gather(ctx context.Context, host *sdk.Host, dir string) error {
	r, err := readJoinState(ctx, host)
	if err != nil {
		return err
	}
	if !r.isServer() || !hasData(host) {
		return errors.New("this node has no data: use a control plane that has joined")
	}
	r.Etcd = r.Etcd && (!r.Converting || !exists(host, sqliteFile))
	if err := describeData(dir, r); err != nil {
		return err
	}
	if !r.Etcd {
		return copySQLite(ctx, host, dir)
	}
	database := filepath.Join(dir, databaseName)
	if status, _ := host.Services.Status(ctx, serviceName); !status.Running {
		return errors.Join(store.CopySynced(host.Path(etcdFile), database), etcd.Verify(database))
	}
	q, err := localEtcd(ctx, host, r)
	if err == nil {
		err = store.WriteSynced(database, func(to io.Writer) error { return q.Snapshot(ctx, to) })
	}
	if err != nil {
		return err
	}
	return etcd.Verify(database)
}

// describeData writes the join state of a node that has this data, and no peers.
func describeData(dir string, r joinState) error {
	folder := &sdk.Host{Root: dir}
	alone := joinState{
		CA: r.Keys[bootstrap.ClusterCA+".crt"], Keys: r.Keys, Settings: r.Settings,
		Etcd: r.Etcd, Generation: r.Generation, Rotating: r.Rotating, Encrypted: r.Encrypted,
	}
	return errors.Join(store.WriteSynced(folder.Path(logName), func(io.Writer) error { return nil }),
		store.WriteJSON(folder, aboutName, alone))
}

// copySQLite copies the database and its log while it holds SQLite's own locks
// for writing and for checkpoints. k3s's writes wait meanwhile, and its reads go on.
func copySQLite(ctx context.Context, host *sdk.Host, dir string) error {
	const writeLock, locks = 120, 2 // bytes of the index file, by SQLite's "WAL-mode file format"
	index, err := os.OpenFile(host.Path(sqliteFile+"-shm"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = index.Close() }()
	for {
		err := unix.FcntlFlock(index.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: writeLock, Len: locks})
		if err == nil {
			break
		} else if !errors.Is(err, unix.EAGAIN) || ctx.Err() != nil {
			return fmt.Errorf("wait for a pause in the writes to %s: %w", sqliteFile, err)
		}
		time.Sleep(time.Millisecond)
	}
	if err := store.CopySynced(host.Path(sqliteFile), filepath.Join(dir, databaseName)); err != nil ||
		!exists(host, sqliteLog) {
		return err
	}
	return store.CopySynced(host.Path(sqliteLog), filepath.Join(dir, logName))
}
