package appstore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ErrLocked means that an install is under way.
var ErrLocked = errors.New("another install is under way")

// TryLock keeps installs apart, and their blobs from being collected. The lock ends with the process.
// It writes nothing, and fails if the store has not been prepared.
func (s Store) TryLock() (unlock func(), _ error) {
	dir, err := os.Open(s.path(blobsDir))
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = dir.Close() }
	if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
