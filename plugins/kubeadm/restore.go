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

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// stagedDir holds an unpacked snapshot, on the filesystem that it is for.
	stagedDir    = etcdDir + "/.restore"
	databaseFile = etcdDir + "/member/snap/db"
	// stagedLedger lists the snapshots that lead up to the staged data.
	stagedLedger = stagedDir + "/snapshots.json"
)

func (o operator) Restore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	o.snapshots.Lock()
	defer o.snapshots.Unlock()
	if err := o.changer.RequireRestorable(host, o.board.Node.Role); err != nil {
		return err
	}
	if err := o.requireAlone(ctx, host); err != nil {
		return err
	}
	c, ledger := keelson.Restoration(snapshot == nil), o.snapshots.Ledger(ctx, host)
	err := os.RemoveAll(host.Path(stagedDir))
	if err == nil && c.Survivor {
		err = o.stageSurvivor(ctx, host)
	} else if err == nil {
		ledger, err = keelson.LedgerOf(snapshot), o.stageSnapshot(ctx, host, snapshot)
	}
	if err == nil {
		err = keelson.WriteJSON(host, stagedLedger, ledger)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(host.Path(stagedDir)))
	}
	return o.changer.Record(host, c)
}

// requireAlone refuses to make a second cluster beside one that runs.
func (e *engine) requireAlone(ctx context.Context, host *sdk.Host) error {
	r, err := readRecord(ctx, host)
	if err != nil {
		return err
	}
	cluster, err := e.remote(host, r)
	if err != nil {
		return err
	}
	return e.changer.RequireAlone(ctx, host, cluster)
}

func (e *engine) stageSnapshot(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	dir := host.Path(stagedDir)
	if err := e.unpackSuitable(ctx, host, snapshot); err != nil {
		return err
	}
	ca, err := os.ReadFile(filepath.Join(dir, "pki", clusterCA().public))
	if err != nil {
		return err
	}
	if err := e.config.Site.RequireCluster(string(ca)); err != nil {
		return err
	}
	return etcd.Detach(filepath.Join(dir, databaseName))
}

// unpackSuitable fills stagedDir with a snapshot that this node could run.
func (e *engine) unpackSuitable(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	dir := host.Path(stagedDir)
	if err := unpack(snapshot, dir); err != nil {
		return fmt.Errorf("the snapshot is unusable, and nothing has changed: %w", err)
	}
	about, err := os.ReadFile(filepath.Join(dir, foundationName))
	var founded controlplane.Foundation
	if err := errors.Join(err, json.Unmarshal(about, &founded)); err != nil {
		return err
	}
	now, err := e.foundation(ctx, host)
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
func (e *engine) stageSurvivor(ctx context.Context, host *sdk.Host) error {
	if hasData, _ := keelson.Exists(host, databaseFile); !hasData {
		return errors.New("this node holds no data: restore a snapshot instead")
	}
	if _, err := localQuorum(ctx, host); err == nil {
		return errors.New("etcd has its quorum, so there is nothing to bring back")
	}
	return e.describeData(ctx, host, host.Path(stagedDir))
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
	about, err := os.ReadFile(filepath.Join(dir, foundationName))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is gone: delete %s and restore again", stagedDir, disk().ChangeFile())
	}
	if err := errors.Join(err, copyFiles(filepath.Join(dir, "pki"), host.Path(pkiDir), authorityFiles()...)); err != nil {
		return err
	}
	if err := errors.Join(host.State.Put(ctx, foundationKey, about), disk().EndTrial(host), record{Phase: joined, Token: rand.Text()}.save(host)); err != nil {
		return err
	}
	ledger, _ := keelson.ReadJSON[keelson.Ledger](ctx, host, stagedLedger) // without it, older snapshots do not count
	if err := durable.MkdirAll(host.Path(spareDir), 0o700); err != nil {
		return err
	}
	if err := keelson.WriteWithSpare(host, ledgerFile, ledger); err != nil {
		return err
	}
	return keelson.MoveIfPresent(filepath.Join(dir, databaseName), host.Path(databaseFile))
}
