package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// locksFile has the repository's locks as they were first seen.
	locksFile = dataDir + "/locks.json"
	// staleAfter is twice the time in which a restic that runs replaces its lock with a new one.
	staleAfter = 10 * time.Minute
)

// exclusively runs work while no other backup or restore does on this node.
func exclusively(ctx context.Context, host *sdk.Host, work func() error) error {
	return withLock(ctx, host, runDir+"/lock", work)
}

func withLock(ctx context.Context, host *sdk.Host, file string, work func() error) error {
	if err := durable.MkdirAll(host.Path(runDir), 0o700); err != nil {
		return err
	}
	lock := flock.New(host.Path(file))
	defer func() { _ = lock.Close() }()
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return fmt.Errorf("wait for the backup that is under way: %w", err)
	}
	return work()
}

type seenLocks struct {
	IDs []string `json:"ids"`
	At  moment   `json:"at"`
}

// clearStaleLocks must be called [exclusively], so that a lock of this device's can only be left over.
// A plain "restic unlock" would go by dates, and send a signal to whichever process now has the lock's ID.
func (r repository) clearStaleLocks(ctx context.Context) error {
	out, err := r.ask(ctx, "list", "locks")
	if err != nil {
		return err
	}
	ids := slices.DeleteFunc(strings.Fields(string(out)), func(word string) bool { return len(word) != 64 })
	slices.Sort(ids)
	own, _ := os.Hostname() // without one, every lock is another's
	for _, id := range ids {
		out, _ := r.ask(ctx, "cat", "lock", id) // one that cannot be read is another's
		if lock, _ := decodeLast[struct{ Hostname string }](out); lock.Hostname == "" || lock.Hostname != own {
			if err := r.requireUnchanged(ctx, ids, lock.Hostname); err != nil {
				return err
			}
		}
	}
	_, err = r.call(ctx, nil, []string{"unlock", "--remove-all"})
	return err
}

func (r repository) requireUnchanged(ctx context.Context, ids []string, holder string) error {
	now, err := readClocks(ctx, r.host)
	seen, _ := store.ReadJSON[seenLocks](ctx, r.host, locksFile) // if it is damaged, the wait starts again
	if seen.At.Boot != now.Boot {
		seen.At.Uptime = 0 // at least this boot has passed
	}
	switch {
	case err != nil:
	case !slices.Equal(seen.IDs, ids):
		err = store.WriteJSON(r.host, locksFile, seenLocks{ids, now})
	case now.Uptime-seen.At.Uptime >= staleAfter:
		return nil
	}
	return errors.Join(err, fmt.Errorf("restic on the machine %q has locked the repository %s; "+
		"the lock is removed once it has not been renewed for %s", holder, r.name, staleAfter))
}
