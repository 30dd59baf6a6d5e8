package site

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/sdk/private/durable"
)

// writers is how many sites are written at once, so that they share the disk's flushes.
const writers = 16

// folder contains a fleet's drop-ins. They are the only record of its sites' keys.
type folder struct {
	dir string
	// lock is nil while the folder does not exist.
	lock    *flock.Flock
	entries []fs.DirEntry
	index   Index
}

// open creates nothing.
func (f *folder) open() (err error) {
	if f.entries, err = os.ReadDir(f.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := f.takeLock(); err != nil {
		return err
	}
	data, err := os.ReadFile(f.path(IndexFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &f.index); err != nil || len(f.index.Devices) == 0 {
		return fmt.Errorf("%s is damaged, or is not an index of drop-ins; remove it, or name another folder",
			f.path(IndexFile))
	}
	return nil
}

func (f *folder) takeLock() error {
	f.lock = flock.New(f.dir, flock.SetFlag(os.O_RDONLY))
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		return fmt.Errorf("another keelson-image is writing %s; try again when it has ended", f.dir)
	}
	return err
}

func (f *folder) close() {
	if f.lock != nil {
		_ = f.lock.Close() // the process's end frees it too
	}
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

// write leaves the lists and the index for last, so that they never name a drop-in that does not exist.
func (f *folder) write(sites []*fleetSite, lists map[string][]byte, index Index) (Outcome, error) {
	if err := f.prepare(); err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Sites: len(sites)}
	var group errgroup.Group
	group.SetLimit(writers)
	for _, s := range sites {
		for _, d := range s.devices {
			switch old, err := os.ReadFile(f.path(d.file())); {
			case err != nil:
				outcome.New++
			case bytes.Equal(old, d.content):
				outcome.Unchanged++
			default:
				outcome.Changed++
			}
		}
		group.Go(func() error { return s.write(f.path(s.name)) })
	}
	data, err := json.MarshalIndent(index, "", "  ")
	if err := errors.Join(err, group.Wait()); err != nil {
		return outcome, err
	}
	for name, list := range lists {
		if err := durable.WriteFile(f.path(name), list, 0o600); err != nil {
			return outcome, err
		}
	}
	return outcome, durable.WriteFile(f.path(IndexFile), append(data, '\n'), 0o600)
}

// prepare makes the folder, and removes the keys that a killed run had not yet given to a site.
func (f *folder) prepare() error {
	if f.lock == nil {
		if err := durable.MkdirAll(f.dir, 0o700); err != nil {
			return err
		}
		if err := f.takeLock(); err != nil {
			return err
		}
		if entries, _ := os.ReadDir(f.dir); len(entries) > 0 {
			return fmt.Errorf("another program has written to %s meanwhile; try again", f.dir)
		}
	}
	isOwn := true
	for _, entry := range f.entries {
		if !strings.HasPrefix(entry.Name(), stagedPrefix) {
			isOwn = isOwn && strings.HasPrefix(entry.Name(), "..gitignore.")
		} else if err := os.RemoveAll(f.path(entry.Name())); err != nil {
			return err
		}
	}
	if !isOwn {
		return nil
	}
	// The folder is by default beside the board's config, which is in version control.
	return durable.WriteFile(f.path(".gitignore"), []byte("*\n"), 0o600)
}

// write gives a new site all of its drop-ins at once. Those of an existing one all have the same keys before and
// after, so they can change one at a time.
func (s *fleetSite) write(dir string) error {
	fill := func(dir string) error {
		for _, d := range s.devices {
			// First, so that no drop-in has a credential that the next run would not know.
			if err := writeCredentials(dir, d.Name, s.credentials[d.Name]); err != nil {
				return err
			}
			if err := durable.WriteFile(filepath.Join(dir, d.Name+".toml"), d.content, 0o600); err != nil {
				return err
			}
		}
		return nil
	}
	if s.earlier != nil {
		return fill(dir)
	}
	return writeSecretFolder(dir, fill)
}

// stagedPrefix starts the name of a folder that writeSecretFolder is filling.
const stagedPrefix = ".keys-"
