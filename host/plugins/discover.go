package plugins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// Discover returns the sorted names of the plugins in a folder: its files that
// are named with lower-case letters, digits and dashes. One that cannot be run
// is listed too, so that starting it says why. A missing folder has none.
func Discover(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the plugin folder: %w", err)
	}
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if validName(entry.Name()) && (err != nil || !info.IsDir()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func validName(name string) bool {
	return regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`).MatchString(name)
}
