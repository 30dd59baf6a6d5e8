package appbundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// ReadFolder identifies the files of an add-on's folder that a device would read. It follows links.
func ReadFolder(folder fs.FS) (map[string]Blob, error) {
	files := map[string]Blob{}
	return files, readInto(files, folder, ".", 0)
}

func readInto(files map[string]Blob, folder fs.FS, name string, depth int) error {
	info, err := fs.Stat(folder, name)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		file, err := folder.Open(name)
		if err != nil {
			return err
		}
		files[name], err = artifact.Measure(file)
		return errors.Join(err, file.Close())
	case !info.IsDir():
		return nil
	case depth > manifest.MaxFolderDepth:
		return fmt.Errorf("%s: folders are nested deeper than the limit of %d", name, manifest.MaxFolderDepth)
	}
	entries, err := fs.ReadDir(folder, name)
	for _, entry := range entries {
		if err == nil && !textfile.Leftover(entry.Name()) {
			err = readInto(files, folder, path.Join(name, entry.Name()), depth+1)
		}
	}
	return err
}
