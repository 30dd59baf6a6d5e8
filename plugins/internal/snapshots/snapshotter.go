// Package snapshots takes, encrypts, rotates and opens the snapshots of a cluster's datastore.
// The engine says which files go into one.
package snapshots

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	scheduled = "scheduled"
	// unfinishedDir is in the snapshots' folder, and contains one that has no name yet.
	unfinishedDir = ".unfinished"
	// gatherDir contains a snapshot's files in the clear, so it is not in that folder, which
	// may be a USB stick or a share.
	gatherDir = sdk.StateDir + "/.snapshot-files"
	// afterStart keeps a snapshot that is due out of the boot's way.
	afterStart = 10 * time.Minute
	// snapshotWithin bounds a datastore that stops sending.
	snapshotWithin = 10 * time.Minute
)

// Snapshotter takes an engine's snapshots. Lock it to keep them away from a restore.
type Snapshotter struct {
	sync.Mutex
	Config
	// Started is when the config took effect.
	Started time.Time
	Archive Archive
	// HistoryFile contains the [History]. It has to move to a backup folder with the cluster's state.
	HistoryFile string
	// Gather puts the archive's files in a folder.
	Gather func(ctx context.Context, host *sdk.Host, dir string) error
	// Belongs, if set, says whether a snapshot that the history does not know, unpacked in a folder, is the
	// running cluster's. If that is unknown, it is not. An error has it asked again.
	Belongs func(ctx context.Context, host *sdk.Host, dir string) (bool, error)
	// Authorities, if set, returns their public halves. A snapshot is due when they change.
	Authorities func(ctx context.Context, host *sdk.Host) ([]byte, error)
}

// Component takes the scheduled snapshots and rotates them.
func (s *Snapshotter) Component(name string, needs ...string) sdk.Component {
	return snapshotsComponent(name, s.plan, needs)
}

// WorkerComponent encrypts the snapshots that a worker has from when it stood alone.
func (s *Snapshotter) WorkerComponent(name string) sdk.Component {
	return snapshotsComponent(name, s.planEncryption, []string{sdk.KubernetesAPI})
}

func snapshotsComponent(name string, p plan.Planner, needs []string) sdk.Component {
	return sdk.Component{
		Name: name, Needs: needs, BestEffort: true, Stall: snapshotWithin, Apply: p.Apply, Check: p.Check,
	}
}

// plan encrypts last, so that an old file which cannot be read keeps no new one from being taken.
func (s *Snapshotter) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	keys, keysErr := s.fingerprint(ctx, host)
	encrypts, err := s.mayEncrypt(ctx, host)
	if err := errors.Join(keysErr, err); err != nil {
		return plan.Step{}, err
	}
	history := s.History(ctx, host)
	_, keyIsWhole, _ := readDeviceKey(host) // repairing it reports a bad disk
	left := s.untilDue(host, history, keys)
	switch {
	case encrypts && !keyIsWhole:
		return plan.Fix(func() error {
			_, err := ensureDeviceKey(host)
			return err
		}, "%s or its backup copy is missing or damaged", deviceKeyFile), nil
	case len(s.unclassified(host, history)) > 0:
		return plan.Fix(func() error { return s.classify(ctx, host, keys) }, "it is not known whose some snapshots are"), nil
	case s.Every != 0 && len(s.own(host, history, scheduled)) > s.Keep:
		rotate := func() error { return s.Rotate(ctx, host, scheduled, s.Keep) }
		return plan.Fix(rotate, "there are more than %d snapshots", s.Keep), nil
	case s.Every != 0 && left <= 0:
		return plan.Fix(func() error {
			_, err := s.Take(ctx, host, scheduled)
			return err
		}, "a snapshot is due"), nil
	}
	step, err := s.planEncryption(ctx, host)
	if s.Every != 0 {
		step.Status = step.Status.WithRecheck(left)
	}
	needsDeviceKey := func(file string) bool { return strings.HasSuffix(file, deviceOnlySuffix) }
	if len(s.Recipients) == 0 && slices.ContainsFunc(s.List(host, "*"), needsDeviceKey) && !isDeviceKeySaved(ctx, host) {
		step.Status = step.Status.WithWarning("%s", unsavedKeyWarning)
	}
	return step, err
}

func (s *Snapshotter) fingerprint(ctx context.Context, host *sdk.Host) (_ string, err error) {
	var authorities []byte
	if s.Authorities != nil {
		authorities, err = s.Authorities(ctx, host)
	}
	recipients := slices.Compact(slices.Sorted(slices.Values(s.Recipients)))
	return sdk.Fingerprint(authorities, []byte(strings.Join(recipients, " "))), err
}

// untilDue does not wait when all snapshots are under other keys, and so of no use to a repair or to the recipients.
func (s *Snapshotter) untilDue(host *sdk.Host, history History, keys string) time.Duration {
	there := history.within(s.List(host, "*")).Own
	if len(there) > 0 && !slices.ContainsFunc(there, func(entry HistoryEntry) bool { return entry.Keys == keys }) {
		return 0
	}
	left := min(s.Every, afterStart) - time.Since(s.Started)
	if kept := s.own(host, history, scheduled); len(kept) > 0 {
		if info, err := os.Stat(host.Path(kept[len(kept)-1])); err == nil {
			left = max(left, s.Every-time.Since(info.ModTime()).Abs())
		}
	}
	return left
}

// Rotate deletes all but the newest of this cluster's snapshots of one kind. Any other cluster's stay.
func (s *Snapshotter) Rotate(ctx context.Context, host *sdk.Host, kind string, keep int) error {
	s.Lock()
	defer s.Unlock()
	for kept := s.own(host, s.History(ctx, host), kind); len(kept) > keep; kept = kept[1:] {
		if err := durable.Remove(host.Path(kept[0])); err != nil {
			return err
		}
	}
	return nil
}

// Take returns the device path of a new snapshot, whose name begins with kind.
// The file gets its name only once it has been read back.
func (s *Snapshotter) Take(ctx context.Context, host *sdk.Host, kind string) (string, error) {
	s.Lock()
	defer s.Unlock()
	ctx, cancel := context.WithTimeout(ctx, snapshotWithin)
	defer cancel()
	name, err := s.take(ctx, host, kind)
	if err != nil {
		return "", fmt.Errorf("take a snapshot in %s: %w", s.Dir, err)
	}
	return name, nil
}

// Export writes a snapshot that is neither encrypted nor made smaller, so that a backup
// program, which does both itself, finds the parts that it has already.
func (s *Snapshotter) Export(ctx context.Context, host *sdk.Host, to io.Writer) error {
	s.Lock()
	defer s.Unlock()
	ctx, cancel := context.WithTimeout(ctx, snapshotWithin)
	defer cancel()
	files := host.Path(gatherDir)
	defer func() { _ = os.RemoveAll(files) }() // the next one overwrites it
	if err := s.Gather(ctx, host, files); err != nil {
		return fmt.Errorf("take a snapshot: %w", err)
	}
	return s.Archive.pack(files, to, gzip.NoCompression)
}

func (s *Snapshotter) take(ctx context.Context, host *sdk.Host, kind string) (string, error) {
	files, work := host.Path(gatherDir), path.Join(s.Dir, unfinishedDir)
	defer func() { _, _ = os.RemoveAll(files), os.RemoveAll(host.Path(work)) }() // the next one overwrites them
	if err := durable.MkdirAll(host.Path(s.Dir), 0o700); err != nil {
		return "", err
	}
	// First, so that keys which change meanwhile make another one due.
	keys, keysErr := s.fingerprint(ctx, host)
	if err := cmp.Or(s.Gather(ctx, host, files), keysErr); err != nil {
		return "", err
	}
	staged := path.Join(work, "archive")
	pack := func(to io.Writer) error { return s.Archive.pack(files, to, gzip.BestSpeed) }
	name, err := s.write(ctx, host, kind, staged, pack)
	if err != nil {
		return "", err
	}
	history := s.History(ctx, host).within(s.List(host, "*"))
	history.Own = append(history.Own, HistoryEntry{Name: stem(name), Keys: keys})
	if err := s.saveHistory(host, history); err != nil {
		return "", err
	}
	return name, durable.Rename(host.Path(staged), host.Path(name))
}

// write packs a snapshot into the staged file, reads it back, and returns the name that it is to have.
func (s *Snapshotter) write(
	ctx context.Context, host *sdk.Host, kind, staged string, pack func(io.Writer) error,
) (string, error) {
	encrypts, err := s.mayEncrypt(ctx, host)
	name := s.nextName(host, kind)
	switch {
	case err != nil:
		return "", err
	case encrypts:
		return s.encryptedName(name), s.writeEncrypted(host, staged, pack)
	}
	if err := store.WriteSynced(host.Path(staged), pack); err != nil {
		return "", err
	}
	return name, Read(host, staged, func(plain io.Reader) error {
		return s.Archive.read(plain, func(string, io.Reader) error { return nil })
	})
}
