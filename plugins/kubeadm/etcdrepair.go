package kubeadm

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// triedKey lists the sources that a lone etcd was given since it last
// answered, so that one which does not help is not taken again and again.
const triedKey = "etcd-sources-tried"

// source is a copy of the cluster's data: the node's own database, or a snapshot.
type source struct {
	file     string
	revision uint64
	written  time.Time
}

func planForgetRepairs(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if tried, err := store.LoadState[[]string](ctx, host, triedKey); len(tried) == 0 {
		return plan.Done(), err
	}
	return plan.Fix(func() error { return host.State.Delete(ctx, triedKey) }, "etcd answers after its repair"), nil
}

// dataGone is the damage of a lone member that has neither a database nor a log.
const dataGone = "it is gone"

// recoverLost keeps etcd from starting on nothing, which it would take for a new cluster.
func (d *driver) recoverLost(ctx context.Context, host *sdk.Host) error {
	if err := d.cluster.RequireAlone(ctx, host, nil); err != nil {
		return fmt.Errorf(`etcd's data is gone, and no snapshot is restored since %w; `+
			`to join that cluster, run "keelson reset"`, err)
	}
	return d.recoverAlone(ctx, host, dataGone)
}

// recoverAlone has the node restore the latest data that it can find.
func (d *driver) recoverAlone(ctx context.Context, host *sdk.Host, damage string) error {
	d.snapshots.Lock()
	defer d.snapshots.Unlock()
	tried, err := store.LoadState[[]string](ctx, host, triedKey)
	if err := errors.Join(err, disk().RequireNoChange(host)); err != nil {
		return err
	}
	history := d.snapshots.History(ctx, host)
	best, err := d.latestSource(ctx, host, history, damage, tried)
	if err := errors.Join(err, os.RemoveAll(host.Path(stagedDir))); err != nil {
		return fmt.Errorf("etcd cannot start on its data (%s), and looking for a copy failed: %w", damage, err)
	}
	c := nodestate.Change{
		Why: "replace data that etcd cannot start on", Backup: nodestate.DatedLabel(damagedLabel),
		Restore: true, Survivor: best.file == databaseFile,
	}
	switch {
	case best.file == "":
		return sdk.Permanent(fmt.Errorf(`etcd cannot start on its data (%s), and %s has no good snapshot of this cluster: `+
			`bring one and run "keelson cluster restore", or start afresh with "keelson reset"`,
			damage, d.config.Snapshots.Dir))
	case c.Survivor:
		c.Note, err = "its database alone, which may lack the last writes", d.describeData(ctx, host, host.Path(stagedDir))
	default:
		c.Note = fmt.Sprintf("%s: what was written between %s and %s is lost",
			best.file, best.written.UTC().Format(time.RFC3339), time.Now().UTC().Format(time.RFC3339))
		err = d.stageOwnSnapshot(ctx, host, history, best.file)
		history = history.UpTo(best.file)
	}
	if err == nil {
		err = store.WriteJSON(host, stagedHistory, history)
	}
	if err != nil {
		return err
	}
	if damage == dataGone {
		c.Note = "etcd's data was gone, and was restored from " + c.Note
	} else {
		c.Note = fmt.Sprintf("etcd could not start on its data (%s), which is now in %s, and was restored from %s",
			damage, path.Join(etcdDir, nodestate.BackupDir, c.Backup), c.Note)
	}
	if err := d.cluster.Record(host, c); err != nil {
		return err
	}
	// Second, since a cut in between must not cost a source that was never tried.
	return store.SaveState(ctx, host, triedKey, append(tried, best.file))
}

// latestSource goes by etcd's revisions, as clocks jump. They are comparable only
// among the copies that lead up to the present data. Its error is about the
// disk, not a source: a full one must not make an older snapshot the choice.
func (d *driver) latestSource(
	ctx context.Context, host *sdk.Host, history snapshots.History, damage string, tried []string,
) (best source, _ error) {
	scratch := host.Path(stagedDir)
	database := filepath.Join(scratch, databaseName)
	for _, file := range slices.Concat([]string{databaseFile}, d.config.Snapshots.List(host, "*")) {
		info, err := os.Stat(host.Path(file))
		switch {
		case err != nil, slices.Contains(tried, file), file == databaseFile && damage == newerFormat:
			continue
		case file == databaseFile && damage == behindLog:
			return source{file: file, revision: math.MaxUint64}, nil // etcd has it open, so it is whole
		case file == databaseFile:
			err = etcd.Salvage(host.Path(file), database)
		default:
			err = d.unpackOwn(ctx, host, history, file)
		}
		found := source{file: file, written: info.ModTime()}
		if err == nil {
			found.revision, err = etcd.Revision(database)
		}
		if etcd.IsTemporary(err) {
			return best, err
		} else if err != nil {
			host.Log.Warn("passing over a copy of etcd's data", "file", file, "cause", err)
		} else if found.revision > best.revision {
			best = found
		}
	}
	return best, nil
}

var errForeign = errors.New("it is of another cluster, or of this one before a reset or a restore")

// unpackOwn refuses a snapshot that does not lead up to the present data, or that the node could not run.
func (d *driver) unpackOwn(ctx context.Context, host *sdk.Host, history snapshots.History, snapshot string) error {
	if history.Disowns(snapshot) {
		return errForeign
	}
	unpack := func(plain io.Reader) error { return d.unpackSuitable(ctx, host, plain) }
	if err := snapshots.Read(host, snapshot, unpack); err != nil {
		return err
	}
	if !history.Owns(snapshot) && !isFoundedHere(ctx, host) {
		return errForeign
	}
	// Its Secrets are under the old keys, and it contains the tokens that were to be shut out.
	if !hasStoredCA(host, host.Path(stagedDir)) || hasDroppedSigner(host) {
		return errors.New("it has other authorities than the node has now")
	}
	return nil
}

// hasDroppedSigner is true of an unpacked snapshot from half-way through a rotation that has since ended.
func hasDroppedSigner(host *sdk.Host) bool {
	dir, whole := wholeIn(host, tokenSigner())
	if !whole {
		return false
	}
	stored, _ := os.ReadFile(filepath.Join(dir, tokenSigner().public)) // both have been verified
	saved, _ := os.ReadFile(filepath.Join(host.Path(stagedDir), "pki", tokenSigner().public))
	for block, rest := pem.Decode(saved); block != nil; block, rest = pem.Decode(rest) {
		if !bytes.Contains(stored, bytes.TrimSpace(pem.EncodeToMemory(block))) {
			return true
		}
	}
	return false
}

// wholeIn returns the folder in which the node has an authority undamaged.
func wholeIn(host *sdk.Host, a authority) (dir string, whole bool) {
	for _, dir := range []string{host.Path(pkiDir), host.Path(backupDir)} {
		if a.verify(dir) == nil {
			return dir, true
		}
	}
	return "", false
}

// isFoundedHere checks the unpacked snapshot with no etcd to ask, as after an upgrade from a
// release with no snapshot history.
func isFoundedHere(ctx context.Context, host *sdk.Host) bool {
	r, err := readJoinState(ctx, host)
	members, _ := etcd.MembersIn(filepath.Join(host.Path(stagedDir), databaseName)) // a damaged one lists nobody
	_, found := members.Find(func(m etcd.Member) bool { return m.Founded(r.Token) })
	return found && err == nil
}

// stageOwnSnapshot takes the data alone. The snapshot's authorities may still trust
// what the node's no longer do, so they stand in only for one that the node has lost.
func (d *driver) stageOwnSnapshot(
	ctx context.Context, host *sdk.Host, history snapshots.History, snapshot string,
) error {
	if err := d.unpackOwn(ctx, host, history, snapshot); err != nil {
		return err
	}
	staged := host.Path(stagedDir)
	for _, a := range authorities() {
		if dir, whole := wholeIn(host, a); whole {
			if err := a.copy(dir, filepath.Join(staged, "pki")); err != nil {
				return err
			}
		}
	}
	return etcd.Detach(filepath.Join(staged, databaseName))
}
