package kubeadm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// stagedDir contains an unpacked snapshot, on the filesystem that it is for.
	stagedDir    = etcdDir + "/.restore"
	databaseFile = etcdDir + "/member/snap/db"
	// stagedHistory lists the snapshots that lead up to the staged data.
	stagedHistory = stagedDir + "/snapshots.json"
)

// StageRestore also stages the history of the snapshots, which a repair goes by.
func (m member) StageRestore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	// Without the join state it is not known which peers may still run.
	_, err := readJoinState(ctx, host)
	history := m.snapshots.History(ctx, host)
	if err == nil && snapshot == nil {
		err = m.stageSurvivor(ctx, host)
	} else if err == nil {
		history, err = snapshots.HistoryOf(snapshot), m.stageSnapshot(ctx, host, snapshot)
	}
	if err != nil {
		return err
	}
	return store.WriteJSON(host, stagedHistory, history)
}

func (d *driver) stageSnapshot(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	dir := host.Path(stagedDir)
	if err := d.unpackSuitable(ctx, host, snapshot); err != nil {
		return err
	}
	ca, err := os.ReadFile(filepath.Join(dir, "pki", clusterCA().public))
	if err != nil {
		return err
	}
	if err := d.config.Site.RequireCluster(string(ca)); err != nil {
		return err
	}
	return etcd.Detach(filepath.Join(dir, databaseName))
}

// unpackSuitable fills stagedDir with a snapshot that this node could run.
func (d *driver) unpackSuitable(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	dir := host.Path(stagedDir)
	if err := unpack(snapshot, dir); err != nil {
		return fmt.Errorf("the snapshot is unusable, and nothing has changed: %w", err)
	}
	about, err := os.ReadFile(filepath.Join(dir, clusterSettingsName))
	var founded controlplane.ClusterSettings
	if err := errors.Join(err, json.Unmarshal(about, &founded)); err != nil {
		return err
	}
	now, err := d.clusterSettings(ctx, host)
	if err != nil {
		return err
	}
	if err := founded.Allows(now); err != nil {
		return fmt.Errorf("the snapshot does not suit this node: %w", err)
	}
	database := filepath.Join(dir, databaseName)
	return etcd.Salvage(database, database)
}

// stageSurvivor leaves the database for the next boot, when it is at rest.
func (d *driver) stageSurvivor(ctx context.Context, host *sdk.Host) error {
	if hasData, _ := store.Exists(host, databaseFile); !hasData {
		return errors.New("this node has no data: restore a snapshot instead")
	}
	if err := d.cluster.RequireLostQuorum(ctx, host); err != nil {
		return err
	}
	return d.describeData(ctx, host, host.Path(stagedDir))
}

func stageOwnDatabase(host *sdk.Host) error {
	staged := filepath.Join(host.Path(stagedDir), databaseName)
	if err := etcd.Salvage(host.Path(databaseFile), staged); err != nil {
		return fmt.Errorf("%w; delete %s to call the restore off, and use a snapshot", err, disk().ChangeFile())
	}
	return etcd.Detach(staged)
}

func installStaged(ctx context.Context, host *sdk.Host) error {
	dir := host.Path(stagedDir)
	about, err := os.ReadFile(filepath.Join(dir, clusterSettingsName))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is gone: delete %s and restore again", stagedDir, disk().ChangeFile())
	}
	if err := errors.Join(err, copyFiles(filepath.Join(dir, "pki"), host.Path(pkiDir), authorityFiles()...)); err != nil {
		return err
	}
	if err := errors.Join(host.State.Put(ctx, clusterSettingsKey, about), disk().KeepJoin(host),
		joinState{Phase: joined, Token: rand.Text()}.save(host)); err != nil {
		return err
	}
	history, _ := store.ReadJSON[snapshots.History](ctx, host, stagedHistory) // without it, older snapshots do not count
	if err := durable.MkdirAll(host.Path(backupDir), 0o700); err != nil {
		return err
	}
	if err := store.WriteWithBackup(host, historyFile, history); err != nil {
		return err
	}
	return store.MoveIfPresent(filepath.Join(dir, databaseName), host.Path(databaseFile))
}
