package k3s

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	stagedAbout    = stagedDir + "/" + aboutName
	stagedDatabase = stagedDir + "/" + databaseName
	stagedConfig   = stagedDir + "/config.yaml"
	stagedDropIns  = stagedConfig + ".d"
)

// StageRestore goes ahead with a damaged join state, which is a reason to restore.
func (m member) StageRestore(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	if snapshot != nil {
		return m.stageSnapshot(ctx, host, snapshot)
	}
	r, _ := readJoinState(ctx, host)
	return m.stageSurvivor(ctx, host, r)
}

func (d *driver) stageSnapshot(ctx context.Context, host *sdk.Host, snapshot io.Reader) error {
	unpackErr := archive().Unpack(snapshot, host.Path(stagedDir))
	about, err := store.ReadJSON[joinState](ctx, host, stagedAbout)
	if unpackErr == nil && err == nil && about.Etcd {
		err = etcd.Verify(host.Path(stagedDatabase))
	}
	if unpackErr == nil && err == nil {
		err = about.Keys.Verify(about.CA)
	}
	if err := errors.Join(unpackErr, err); err != nil {
		return fmt.Errorf("the snapshot is unusable, and nothing has changed: %w", err)
	}
	if err := d.config.Site.RequireCluster(about.CA); err != nil {
		return err
	}
	c, err := d.choose(ctx, host, about)
	if err == nil && c.path == "" && c.refusal == nil {
		err = fmt.Errorf("wait for %s", c.caveat)
	}
	mismatch := about.Settings.Allows(controlplane.NewClusterSettings(d.board.Cluster, about.Settings.Version))
	if err := errors.Join(err, c.refusal, mismatch); err != nil {
		return fmt.Errorf("the snapshot does not suit this node: %w", err)
	}
	return nil
}

// stageSurvivor leaves the database for the next boot, when it is at rest.
func (d *driver) stageSurvivor(ctx context.Context, host *sdk.Host, r joinState) error {
	if !r.Etcd || !exists(host, etcdFile) {
		return errors.New("this node has no data in etcd: restore a snapshot instead")
	}
	if err := d.cluster.RequireLostQuorum(ctx, host); err != nil {
		return err
	}
	return describeData(host.Path(stagedDir), r)
}

func stageOwnDatabase(host *sdk.Host) error {
	if err := etcd.Salvage(host.Path(etcdFile), host.Path(stagedDatabase)); err != nil {
		return fmt.Errorf("%w; delete %s to call the restore off, and use a snapshot", err, disk().ChangeFile())
	}
	return nil
}

// installStaged starts from nothing each time, so that it can be cut off.
func (d *driver) installStaged(ctx context.Context, host *sdk.Host) error {
	r, err := store.ReadJSON[joinState](ctx, host, stagedAbout)
	if err == nil && r.isBlank() {
		err = fmt.Errorf("%s is gone: delete %s and restore again", stagedDir, disk().ChangeFile())
	}
	if err != nil {
		return err
	}
	if r.Rotating && containsKey(host, r.bootstrapKey(r.Generation+1), stagedDatabase, path.Join(stagedDir, logName)) {
		followToken(r.Generation + 1)(&r)
	}
	if err := errors.Join(store.Erase(host, dbDir, tlsDir, credDir),
		fileset.Write(host, authorityFiles(r.Keys))); err != nil {
		return err
	}
	if r.Etcd {
		err = d.resetEtcd(ctx, host, r)
	} else {
		err = errors.Join(store.CopySynced(host.Path(stagedDatabase), host.Path(sqliteFile)),
			store.CopySynced(host.Path(path.Join(stagedDir, logName)), host.Path(sqliteLog)))
	}
	if err := errors.Join(err, disk().KeepJoin(host)); err != nil {
		return err
	}
	return r.save(host)
}

// resetEtcd has k3s found a cluster of one on the staged database. It gets a
// config of its own, since it refuses to while one names a server.
func (d *driver) resetEtcd(ctx context.Context, host *sdk.Host, r joinState) error {
	const snapshotFile = stagedDir + "/snapshot"
	program := func(ctx context.Context, host *sdk.Host) (plan.Step, error) { return d.planProgram(ctx, host, r) }
	if err := plan.Planner(program).Apply(ctx, host); err != nil {
		return err
	}
	c, chooseErr := d.choose(ctx, host, r)
	if err := errors.Join(chooseErr, d.stageConfig(ctx, host, r),
		withDigest(host.Path(stagedDatabase), host.Path(snapshotFile))); err != nil {
		return err
	}
	if _, err := run(ctx, host, c.path, "server", "--config="+host.Path(stagedConfig),
		"--cluster-reset", "--cluster-reset-restore-path="+host.Path(snapshotFile)); err != nil {
		return err
	}
	return syncDisk(host, serverDir)
}

// stageConfig includes the board's settings and the overrides: which keys k3s
// takes out of the datastore depends on them, as with secrets-encryption.
func (d *driver) stageConfig(ctx context.Context, host *sdk.Host, r joinState) error {
	node, nodeErr := host.Facts.Node(ctx)
	addresses, err := host.NodeAddresses(ctx)
	if err != nil {
		return err
	}
	settings, board := d.clusterSettings(sdk.EngineSettings{}), sdk.Object{}
	settings.Merge(sdk.Object{
		"node-name": node.Name, "node-ip": addresses.String(), "token": r.serverToken(r.Generation),
	})
	board.Merge(d.config.Config)
	own, ownErr := manifest.Marshal(settings)
	boards, boardErr := manifest.Marshal(board)
	o, err := readOverrides(ctx, host)
	if err := errors.Join(nodeErr, ownErr, boardErr, err, os.RemoveAll(host.Path(stagedDropIns))); err != nil {
		return err
	}
	files := []fileset.File{
		{Path: stagedConfig, Content: own}, {Path: path.Join(stagedDropIns, boardDropIn), Content: boards},
	}
	for _, file := range o.files {
		name := path.Base(file.Path)
		if file.Path == configFile {
			name = "+" + name // it is read before any drop-in
		}
		files = append(files, fileset.File{Path: path.Join(stagedDropIns, name), Content: file.Content})
	}
	return fileset.Write(host, files)
}

// withDigest makes of a database what etcd calls a snapshot.
func withDigest(from, to string) error {
	return store.WithFile(from, func(database *os.File) error {
		return store.WriteSynced(to, func(snapshot io.Writer) error {
			digest := sha256.New()
			if _, err := io.Copy(io.MultiWriter(snapshot, digest), database); err != nil {
				return err
			}
			_, err := snapshot.Write(digest.Sum(nil))
			return err
		})
	})
}
