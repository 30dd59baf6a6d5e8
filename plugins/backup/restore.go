package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// offeredDir contains the cluster's snapshot until the engine has taken it.
	offeredDir = dataDir + "/restored"
	// restoredFile lasts for one boot, so after a power cut the old device and the repository are asked again.
	restoredFile = runDir + "/restored"
	// unfinished is a folder beside the one that is being restored or, if that exists, in it.
	unfinished   = ".keelson-restoring"
	lostAndFound = "lost+found"
)

func (n node) restoreComponent() sdk.Component {
	component := plan.Planner(n.planRestore).Component(recovery.Restore, recovery.Search, sdk.Identity)
	component.Before = []string{"cluster-membership", sdk.EngineFiles}
	return component
}

func (n node) planRestore(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	s, _ := readState(ctx, host) // the other components report a damaged one
	if s.Restoring == nil {
		return plan.Report(recovery.Offer{Undecided: n.Restore && s.Writer == ""}.Ready()), nil
	}
	blank, blankErr := isBlank(ctx, host)
	self, selfErr := host.Facts.Node(ctx)
	absent, mountsErr := firstUnmounted(ctx, host, s.Restoring.Mounts)
	_, unrestored := host.ReadFile(ctx, restoredFile)
	switch err := errors.Join(blankErr, selfErr, mountsErr); {
	case err != nil:
		return plan.Step{}, err
	case !blank || !n.Restore:
		return plan.Fix(func() error { return endRestore(ctx, host) }, "the restore is over"), nil
	case unrestored == nil && s.Restoring.Members == 0:
		return plan.Report(recovery.Offer{}.Ready()), nil
	case unrestored == nil:
		offer := recovery.Offer{Snapshot: path.Join(offeredDir, snapshotName), Members: s.Restoring.Members}
		return plan.Report(offer.Ready()), nil
	case self.Name != s.Restoring.Name:
		return plan.Report(sdk.Waiting("this device to take the name %s", s.Restoring.Name)), nil
	case absent != "":
		return plan.Report(sdk.Waiting("a disk to be mounted at %s, to restore its volumes", absent)), nil
	case n.requireUnmetered(ctx, host) != nil:
		return plan.Report(sdk.Waiting("a link to restore the backup over: %v", errMetered)), nil
	}
	return plan.Fix(func() error {
		return n.whileUnmetered(ctx, host, func(ctx context.Context) error { return n.restore(ctx, host, s.Follows) })
	}, "backup %d has yet to be restored", s.Follows.Number), nil
}

func firstUnmounted(ctx context.Context, host *sdk.Host, points []string) (string, error) {
	watchErr := host.Watch.Mounts(ctx)
	mounts, err := mounttable.Read(host)
	for _, point := range points {
		if mounts.Containing(point).Mountpoint != point {
			return point, errors.Join(watchErr, err)
		}
	}
	return "", errors.Join(watchErr, err)
}

func endRestore(ctx context.Context, host *sdk.Host) error {
	if err := store.Erase(host, offeredDir); err != nil {
		return err
	}
	return updateState(ctx, host, func(s *state) { s.Restoring = nil })
}

// restore goes on where it was cut off.
func (n node) restore(ctx context.Context, host *sdk.Host, chosen serial) error {
	r, err := n.open(host)
	if err != nil {
		return err
	}
	b, err := r.requireNewest(ctx, chosen)
	if err != nil {
		return err
	}
	if err := r.restoreFolders(ctx, b); err != nil {
		return err
	}
	if b.head.count(membersTag) > 0 {
		if err := r.download(ctx, b.head, path.Join(b.head.Paths[0], snapshotName), host.Path(offeredDir)); err != nil {
			return err
		}
	}
	silence := n.Silence
	if heeded, _ := store.Exists(host, silentFile); heeded { // if in doubt, it listens again
		silence = 0
	}
	if err := n.awaitOldBox(ctx, host, b.head, silence); err != nil {
		return err
	}
	if _, err := r.requireNewest(ctx, chosen); err != nil {
		return err
	}
	return host.WriteFile(restoredFile, nil, 0o600)
}

func (r repository) requireNewest(ctx context.Context, chosen serial) (backup, error) {
	all, _, err := r.catalog(ctx)
	newest, _ := all.newest()
	if err == nil && newest.head.serial() != chosen {
		err = sdk.Permanent(fmt.Errorf(`backup %d, which this device has begun to restore, is no longer the newest in %s: `+
			`run "keelson reset --yes --factory" here, and give it its drop-in again`, chosen.Number, r.name))
	}
	return newest, err
}

// restoreFolders notes first which have data, since later that is true of those that it has restored as well.
func (r repository) restoreFolders(ctx context.Context, b backup) error {
	err := updateState(ctx, r.host, func(s *state) {
		if s.Restoring == nil || s.Restoring.Begun {
			return
		}
		for _, folder := range b.folders.Paths {
			if errors.Is(checkVacant(folder), errOccupied) {
				s.Occupied = append(s.Occupied, devicePath(r.host, folder))
			}
		}
		s.Restoring.Begun = true
	})
	for _, folder := range b.folders.Paths {
		if err == nil || errors.Is(err, errOccupied) {
			err = r.restoreFolder(ctx, b, folder)
		}
	}
	if errors.Is(err, errOccupied) {
		return nil
	}
	return err
}

var errOccupied = errors.New("it has data, which may be newer than the backup's")

// checkVacant accepts a folder that is empty, or that a restore has begun to fill.
func checkVacant(folder string) error {
	entries, err := os.ReadDir(folder)
	named := func(name string) func(fs.DirEntry) bool { return func(e fs.DirEntry) bool { return e.Name() == name } }
	if entries = slices.DeleteFunc(entries, named(lostAndFound)); len(entries) > 0 &&
		!slices.ContainsFunc(entries, named(unfinished)) {
		return errOccupied
	}
	return err
}

// restoreFolder makes a folder appear whole. One that exists, empty, may be a mount point, so it is filled in place.
func (r repository) restoreFolder(ctx context.Context, b backup, folder string) error {
	parent, source := path.Dir(folder), b.sourceOf(folder)
	switch err := checkVacant(folder); {
	case errors.Is(err, fs.ErrNotExist):
		stage := path.Join(parent, unfinished+"-"+source.ID[:8])
		if err := durable.MkdirAll(parent, 0o700); err != nil {
			return err
		}
		if err := r.download(ctx, source, folder, stage); err != nil {
			return err
		}
		if err := durable.Rename(path.Join(stage, path.Base(folder)), folder); err != nil {
			return err
		}
		return os.RemoveAll(stage)
	case err != nil:
		return fmt.Errorf("restore %s: %w", devicePath(r.host, folder), err)
	default:
		mark := path.Join(folder, unfinished)
		if err := durable.MkdirAll(mark, 0o700); err != nil {
			return err
		}
		if err := r.download(ctx, source, folder, parent); err != nil {
			return err
		}
		return durable.Remove(mark)
	}
}

// download puts one of a snapshot's files or folders in target, durably. restic keeps what is right already.
func (r repository) download(ctx context.Context, from snapshot, file, target string) error {
	if err := cmp.Or(durable.MkdirAll(target, 0o700),
		r.report(ctx, "restic to restore "+devicePath(r.host, file))); err != nil {
		return err
	}
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(path.Base(file))
	_, err := r.call(ctx, nil, []string{
		"restore", from.ID + ":" + path.Dir(file), "--include", "/" + literal, "--target", target, "--sparse", "--no-lock",
	})
	if err != nil {
		return err
	}
	return store.WithFile(path.Join(target, path.Base(file)), func(restored *os.File) error {
		return unix.Syncfs(int(restored.Fd()))
	})
}
