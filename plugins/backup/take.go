package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// headDir is what a backup's head has. Only root can enter it, and it is deleted after the backup.
	headDir      = dataDir + "/cluster"
	snapshotName = "snapshot.tar.gz"
)

type takeOptions struct {
	// takeOver goes on after another device's backups.
	takeOver bool
}

// attempt is the making of one backup.
type attempt struct {
	node
	repository
	serial
	self    sdk.NodeFacts
	cluster string
	// before is the catalog without this backup.
	before catalog
}

// take makes a backup and prunes, and must be called [exclusively]. It returns the backup even if pruning fails.
func (n node) take(ctx context.Context, host *sdk.Host, options takeOptions) (made lastBackup, err error) {
	err = n.whileUnmetered(ctx, host, func(ctx context.Context) error {
		a, err := n.begin(ctx, host, options)
		if err != nil {
			return err
		}
		last, err := a.upload(ctx)
		if err == nil {
			err = updateState(ctx, host, func(s *state) { s.Last, s.Occupied = last, nil })
		}
		if err != nil {
			return err
		}
		made = last
		host.Log.Info("made a backup", "number", made.Number)
		return a.prune(ctx)
	})
	switch {
	case err != nil && made.Number == 0:
		return made, fmt.Errorf("the backup failed: %w", err)
	case err != nil:
		return made, fmt.Errorf("backup %d is made, but no old one is deleted: %w", made.Number, err)
	}
	return made, nil
}

// begin makes sure that the repository is there, and is this device's to write to.
func (n node) begin(ctx context.Context, host *sdk.Host, options takeOptions) (a attempt, err error) {
	a.node = n
	if a.repository, err = n.open(host); err != nil {
		return a, err
	}
	var selfErr error
	a.self, selfErr = host.Facts.Node(ctx)
	system, systemErr := host.Kube.Get(ctx, sdk.Ref{APIVersion: "v1", Kind: "Namespace", Name: "kube-system"})
	s, stateErr := readState(ctx, host)
	if err := cmp.Or(selfErr, systemErr, stateErr, a.report(ctx, "the repository "+a.name+" to answer")); err != nil {
		return a, err
	}
	var exists bool
	if a.before, exists, err = a.catalog(ctx); err != nil {
		return a, err
	}
	if newest, found := a.before.newest(); found && !s.continues(newest.head.serial()) && !options.takeOver {
		return a, fmt.Errorf(`the newest backup in %s, of node %s, was made by another device: give each node a `+
			`repository of its own or, if this device's data is what counts, run "keelson backup now --take-over"`,
			a.name, newest.head.Hostname)
	}
	a.cluster = system.String("metadata", "uid")
	a.serial = serial{max(a.before.highestNumber(), s.Last.Number) + 1, cmp.Or(s.Writer, rand.Text())}
	if err := updateState(ctx, host, func(s *state) { s.Writer = a.Writer }); err != nil || exists {
		return a, err
	}
	_, err = a.run(ctx, "init")
	return a, err
}

func (r repository) report(ctx context.Context, waitingFor string) error {
	return r.host.Progress.Report(ctx, waitingFor, waitingFor)
}

// upload takes the cluster's state first, so that it names no volume that the backup lacks.
func (a attempt) upload(ctx context.Context) (lastBackup, error) {
	defer func() { _ = os.RemoveAll(a.host.Path(headDir)) }() // the next one does it too
	began, clockErr := readClocks(ctx, a.host)
	members, exportErr := a.exportCluster(ctx)
	folders, findErr := a.findFolders(ctx, a.host)
	mounts, mountsErr := mountsOf(a.host, folders)
	previous, _ := a.before.newest()
	if err := cmp.Or(clockErr, exportErr, findErr, mountsErr,
		requireNoLoss(ctx, a.host, previous.folders.Paths, folders)); err != nil {
		return lastBackup{}, err
	}
	changing, err := a.saveFolders(ctx, folders, previous.folders.ID)
	if err != nil {
		return lastBackup{}, err
	}
	_, err = a.save(ctx, headPart, []string{a.host.Path(headDir)}, slices.Concat(
		[]string{tag(membersTag, strconv.Itoa(members)), tag(foldersTag, strconv.Itoa(len(folders)))},
		whereabouts(a.self), tags(mountTag, mounts), tags(changingTag, changing))...)
	return lastBackup{Number: a.Number, Repository: a.name, Began: began, Changing: changing}, err
}

func tags(key string, values []string) (options []string) {
	for _, value := range values {
		options = append(options, tag(key, value))
	}
	return options
}

// exportCluster puts the engine's snapshot in headDir, and counts the cluster's members. If it has none, that is 0.
func (a attempt) exportCluster(ctx context.Context) (members int, _ error) {
	dir := a.host.Path(headDir)
	if err := cmp.Or(os.RemoveAll(dir), durable.MkdirAll(dir, 0o700)); err != nil {
		return 0, err
	}
	_, err := a.host.Facts.Output(ctx, recovery.Blank, recovery.OutputBlank)
	if err != nil || a.self.Role != sdk.ControlPlane {
		return 0, sdk.IgnoreNotFound(err)
	}
	nodes, err := a.host.Facts.Cluster(ctx)
	if err != nil {
		return 0, err
	}
	others := slices.DeleteFunc(nodes, func(m sdk.Member) bool { return m.Role == sdk.Worker || m.Name == a.self.Name })
	_, err = a.host.Programs.Run(ctx, sdk.Program{
		Name: "sh", Args: []string{"-c", `umask 077; exec keelson cluster snapshot --plain >"$0"`, dir + "/" + snapshotName},
	})
	return len(others) + 1, err
}

// save makes one part, and returns its ID.
func (a attempt) save(ctx context.Context, part string, folders []string, options ...string) (string, error) {
	if err := a.report(ctx, fmt.Sprintf("restic to upload the part %q of backup %d", part, a.Number)); err != nil {
		return "", err
	}
	out, err := a.run(ctx, slices.Concat([]string{
		"backup", "--one-file-system", "--no-scan", "--host", a.self.Name, tag(partTag, part),
		tag(numberTag, strconv.Itoa(a.Number)), tag(writerTag, a.Writer), tag(clusterTag, a.cluster),
	}, options, folders)...)
	var id string
	onlyVanished := exitStatus(err) == exitUnreadFiles && part == foldersPart
	for _, m := range out.messages() {
		id = cmp.Or(m.SnapshotID, id)
		// A pod may delete a file between restic's listing and its reading.
		onlyVanished = onlyVanished && (m.Type != "error" || strings.HasSuffix(m.Error.Message, "no such file or directory"))
	}
	if err != nil && !onlyVanished {
		return "", err
	} else if id == "" {
		return "", errors.New("restic has named no snapshot: " + out.complaints())
	}
	return id, nil
}
