package media

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// ownNames are what tells this device from others before it has a node's name:
// its MAC addresses and its hostname.
func (r Reader) ownNames() []string {
	files, _ := filepath.Glob(r.path("/sys/class/net/*/address")) // the pattern is valid
	var names []string
	for _, file := range append(files, r.path("/proc/sys/kernel/hostname")) {
		text, _ := os.ReadFile(file) // what cannot be read names nothing
		if name := strings.ReplaceAll(strings.TrimSpace(string(text)), ":", ""); strings.Trim(name, "0") != "" {
			names = append(names, name)
		}
	}
	return names
}

// pick reads the file that has one of the names or, if there is only one, that.
func pick(folder fs.FS, volume string, names []string) (File, error) {
	entries, err := fs.ReadDir(folder, ".")
	if err != nil {
		return File{}, textfile.Named(volume, err)
	}
	var found []string
	for _, entry := range entries {
		if wanted, err := textfile.Wanted(entry.Name(), entries, ".toml"); err != nil {
			return File{}, textfile.Named(entry.Name()+" on "+volume, err)
		} else if wanted {
			found = append(found, entry.Name())
		}
	}
	if len(found) == 0 {
		return File{}, fmt.Errorf("%s has no .toml file in its top folder", volume)
	}
	own := slices.DeleteFunc(slices.Clone(found), func(file string) bool {
		return len(found) > 1 && !slices.ContainsFunc(names, func(name string) bool {
			return strings.EqualFold(name+path.Ext(file), file)
		})
	})
	if len(own) != 1 {
		return File{}, fmt.Errorf("%s contains %s: keep only this device's, or name exactly one of them after one of %s",
			volume, strings.Join(found, ", "), strings.Join(names, ", "))
	}
	file := File{Source: own[0] + " on " + volume}
	file.Content, err = textfile.Read(folder, own[0], file.Source, tomlfile.MaxSize)
	return file, err
}
