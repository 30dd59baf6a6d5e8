package appstore

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// FolderPath returns the device path of a version's folder.
func FolderPath(id string) string { return path.Join(FoldersDir, id) }

// HasFolder says whether a version's folder is there, and is made of the blobs that the store has now.
func (s Store) HasFolder(id string, m appbundle.Manifest) bool {
	for name, blob := range m.Files {
		file, _ := os.Stat(s.path(FolderPath(id), name)) // nil is the same as no file
		if stored, _ := os.Stat(s.path(BlobPath(blob))); !os.SameFile(file, stored) {
			return false
		}
	}
	return true
}

// MakeFolder links a version's files, which must be in the store, under their names.
func (s Store) MakeFolder(id string, m appbundle.Manifest) error {
	if s.HasFolder(id, m) {
		return nil
	}
	return s.replaceDir(s.path(FolderPath(id)), func(dir string) error {
		for name, blob := range m.Files {
			file := filepath.Join(dir, name)
			err := durable.MkdirAll(filepath.Dir(file), 0o700)
			if err == nil {
				err = os.Link(s.path(BlobPath(blob)), file)
			}
			if err := errors.Join(err, durable.Sync(filepath.Dir(file))); err != nil {
				return err
			}
		}
		return nil
	})
}

// Layout is a version's container images, as the host is to import them.
type Layout struct {
	ID     string
	Images []appbundle.Image
	// Tags gives the images their own names, besides those by digest.
	Tags bool
}

func (l Layout) name() string {
	if l.Tags {
		return l.ID + "-tagged"
	}
	return l.ID
}

func (s Store) namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(s.path(dir)) // it need not exist
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func byName(layouts []Layout) map[string]Layout {
	named := map[string]Layout{}
	for _, layout := range layouts {
		named[layout.name()] = layout
	}
	return named
}

// Shows says whether the host sees exactly these layouts.
func (s Store) Shows(layouts []Layout) bool {
	return slices.Equal(s.namesIn(wellknown.InstalledImagesDir), slices.Sorted(maps.Keys(byName(layouts))))
}

// Show has the host see these layouts too. Their blobs must be in the store.
func (s Store) Show(layouts []Layout) error {
	shown := s.namesIn(wellknown.InstalledImagesDir)
	for name, layout := range byName(layouts) {
		if slices.Contains(shown, name) {
			continue
		}
		err := s.replaceDir(s.path(wellknown.InstalledImagesDir, name), func(dir string) error {
			index, err := appbundle.Index(layout.Images, layout.Tags)
			link := filepath.Join(dir, appbundle.BlobsDir)
			return errors.Join(err, durable.MkdirAll(filepath.Dir(link), 0o700), os.Symlink("../../../blobs", link),
				durable.Sync(filepath.Dir(link)), durable.WriteFile(filepath.Join(dir, appbundle.IndexFile), index, 0o600))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ShowOnly takes all other layouts away.
func (s Store) ShowOnly(layouts []Layout) (err error) {
	wanted := byName(layouts)
	for _, name := range s.namesIn(wellknown.InstalledImagesDir) {
		if _, stays := wanted[name]; !stays {
			err = errors.Join(err, s.removeDir(s.path(wellknown.InstalledImagesDir, name)))
		}
	}
	return err
}

func (s Store) stage() (string, error) {
	if err := durable.MkdirAll(s.path(stagingDir), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(s.path(stagingDir), "")
}

func (s Store) replaceDir(dir string, fill func(staged string) error) error {
	staged, err := s.stage()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staged) }() // or Sweep does
	if err := errors.Join(fill(staged), durable.MkdirAll(filepath.Dir(dir), 0o700)); err != nil {
		return err
	}
	if err := s.removeDir(dir); err != nil {
		return err
	}
	return durable.Rename(staged, dir)
}

// removeDir renames first, so that nobody reads half a folder.
func (s Store) removeDir(dir string) error {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	staged, err := s.stage()
	if err != nil {
		return err
	}
	return errors.Join(durable.Rename(dir, filepath.Join(staged, "old")), os.RemoveAll(staged))
}

// Collect deletes all that is not of the versions with these manifests. The caller must have the lock.
func (s Store) Collect(manifests []appbundle.Blob) (err error) {
	needed := map[string]bool{}
	for _, blob := range manifests {
		needed[blob.SHA256] = true
		m, readErr := s.Manifest(blob)
		if readErr != nil && !errors.Is(readErr, fs.ErrNotExist) {
			return readErr // it may need any of them
		}
		for _, blob := range m.Blobs() {
			needed[blob.SHA256] = true
		}
	}
	for _, id := range s.namesIn(FoldersDir) {
		if !needed[id] {
			err = errors.Join(err, s.removeDir(s.path(FoldersDir, id)))
		}
	}
	for _, name := range s.namesIn(blobsDir) {
		if !needed[strings.TrimSuffix(name, partialSuffix)] {
			err = errors.Join(err, os.Remove(s.path(blobsDir, name)))
		}
	}
	return err
}

// Sweep deletes the folders that a killed process was making. Nobody may be making one now.
func (s Store) Sweep() (err error) {
	for _, name := range s.namesIn(stagingDir) {
		err = errors.Join(err, os.RemoveAll(s.path(stagingDir, name)))
	}
	return err
}
