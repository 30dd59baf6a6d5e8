// Package upstream pins the manifests of the add-ons and gets them into the
// cache. The project itself contains no copy of them.
package upstream

import (
	_ "embed"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

//go:embed lock.toml
var pinned string

// Lock lists releases of add-ons.
type Lock struct {
	Releases []Release `toml:"release"`
}

// Release is one version of an add-on.
type Release struct {
	// Name is that of the plugin, or of the folder for the manifests plugin.
	Name    string `toml:"name"`
	Version string `toml:"version"`
	Files   []File `toml:"files"`
}

// File is one of a release's files.
type File struct {
	URL    string `toml:"url"`
	SHA256 string `toml:"sha256"`
}

// Pinned returns the lock that is compiled in.
func Pinned() (Lock, error) { return Parse(pinned) }

// Parse reads and checks a lock.
func Parse(text string) (Lock, error) {
	var lock Lock
	meta, err := toml.Decode(text, &lock)
	if err != nil {
		return Lock{}, fmt.Errorf("read the lock file: %w", err)
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return Lock{}, fmt.Errorf("the lock file has the unknown key %s", unknown[0])
	}
	seen := map[string]bool{}
	for _, release := range lock.Releases {
		for _, file := range release.Files {
			switch place := release.place(file); {
			case !validPlace.MatchString(place):
				return Lock{}, fmt.Errorf("the lock file puts %s at %q, which is not NAME/VERSION/FILE", file.URL, place)
			case !validChecksum.MatchString(file.SHA256):
				return Lock{}, fmt.Errorf("the lock file's sha256 for %s is not 64 lower-case hex digits", place)
			case seen[place]:
				return Lock{}, fmt.Errorf("the lock file names %s twice", place)
			default:
				seen[place] = true
			}
		}
	}
	return lock, nil
}

var (
	validPlace    = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*){2}$`)
	validChecksum = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (r Release) place(file File) string { return r.Name + "/" + r.Version + "/" + path.Base(file.URL) }

// Names lists the add-ons, sorted.
func (l Lock) Names() []string {
	var names []string
	for _, release := range l.Releases {
		names = append(names, release.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// files returns every version of the named add-ons, by NAME/VERSION/FILE.
func (l Lock) files(names []string) (map[string]File, error) {
	for _, name := range names {
		if !slices.Contains(l.Names(), name) {
			return nil, fmt.Errorf("no manifests are pinned for %q; choose from %s", name, strings.Join(l.Names(), ", "))
		}
	}
	files := map[string]File{}
	for _, release := range l.Releases {
		for _, file := range release.Files {
			if slices.Contains(names, release.Name) {
				files[release.place(file)] = file
			}
		}
	}
	return files, nil
}
