package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"unicode"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

// ReadFS reads the .yaml, .yml and .json files of a folder and its subfolders,
// in the order of their names. It passes over other files and editors'
// leftovers, and names every bad file together.
//
// The result is nil if there is no such file, and empty if the files contain no
// object. The error matches [fs.ErrNotExist] only if the folder itself is missing.
func ReadFS(fsys fs.FS, dir string) ([]sdk.Object, error) {
	return (&folder{fsys: fsys, watch: func(string) {}}).read(dir)
}

// ReadDir is [ReadFS] for a device path. The plugin is asked for a new
// description when anything in it changes.
func ReadDir(setup *sdk.Setup, devicePath string) ([]sdk.Object, error) {
	return (&folder{fsys: os.DirFS(setup.Path(devicePath)), prefix: devicePath, watch: setup.Watch}).read(".")
}

type folder struct {
	fsys fs.FS
	// prefix leads from a path in fsys to the one that the user knows.
	prefix string
	watch  func(path string)

	// files are all listed before any is parsed, so that too many are refused at once.
	files    []string
	found    set
	size     settings.Size
	problems []error
	// abandoned is set once a limit is passed.
	abandoned bool
}

func (f *folder) name(file string) string { return path.Join(f.prefix, file) }

func (f *folder) read(dir string) ([]sdk.Object, error) {
	if err := f.walk(dir, 0); err != nil {
		return nil, err
	}
	for _, file := range f.files {
		if f.abandoned || f.found.used.exceeded() {
			break
		}
		if err := f.parse(file); err != nil {
			f.problems = append(f.problems, err)
		}
	}
	if len(f.problems) > 0 {
		// Flattened, so that a dangling link is not taken for a missing folder.
		return nil, errors.New(errors.Join(f.problems...).Error())
	}
	return f.found.objects, nil
}

func (f *folder) walk(dir string, depth int) error {
	if depth > MaxFolderDepth {
		f.abandoned = true
		return fmt.Errorf("%s: folders are nested deeper than the limit of %d; look for a link that loops",
			f.name(dir), MaxFolderDepth)
	}
	f.watch(f.name(dir))
	entries, err := fs.ReadDir(f.fsys, dir)
	if err != nil {
		return textfile.Named(f.name(dir), err)
	}
	for _, entry := range entries {
		if f.abandoned || textfile.Leftover(entry.Name()) {
			continue
		}
		if err := f.visit(path.Join(dir, entry.Name()), entries, depth); err != nil {
			f.problems = append(f.problems, err)
		}
	}
	return nil
}

func (f *folder) visit(file string, siblings []fs.DirEntry, depth int) error {
	info, err := fs.Stat(f.fsys, file)
	if err != nil { // a dangling link is an error whatever its name: it may have led to a folder
		return textfile.Named(f.name(file), err)
	} else if info.IsDir() {
		return f.walk(file, depth+1)
	}
	if wanted, err := textfile.Wanted(path.Base(file), siblings, ".yaml", ".yml", ".json"); err != nil {
		return textfile.Named(f.name(file), err)
	} else if !wanted {
		return f.checkPassedOver(file)
	}
	if f.size += settings.Size(info.Size()); f.size > MaxFolderSize {
		f.abandoned = true
		return fmt.Errorf("%s: the folder's manifests pass the limit of %s here; split the folder",
			f.name(file), MaxFolderSize)
	}
	f.files = append(f.files, file)
	return nil
}

// notApplied matches the names by which people say that a manifest is not to be applied.
var notApplied = regexp.MustCompile(`(?i)\.(disabled|off|example|sample|md)$`)

// checkPassedOver refuses a manifest with a misspelt extension, whose objects would be pruned.
func (f *folder) checkPassedOver(file string) error {
	if notApplied.MatchString(file) {
		return nil
	}
	data, _ := textfile.Read(f.fsys, file, file, MaxFileSize) // what cannot be read is no manifest
	var found set
	if _ = found.parse(file, data); len(found.objects) == 0 {
		return nil
	}
	return fmt.Errorf(
		`%s: the file contains %s, but is not read; end its name in ".yaml", or in ".disabled" to leave it out`,
		f.name(file), found.objects[0].Ref())
}

func (f *folder) parse(file string) error {
	data, err := textfile.Read(f.fsys, file, f.name(file), MaxFileSize)
	if err != nil {
		return err
	}
	// A power cut or a save in progress looks like this, and must prune nothing.
	blank := func(letter rune) bool { return unicode.IsSpace(letter) || letter == '-' }
	if text, err := textfile.Decode(file, data); err == nil && len(bytes.TrimFunc(text, blank)) == 0 {
		return fmt.Errorf("%s: the file is empty; restore it, remove it, or put a comment in it", f.name(file))
	}
	return f.found.parse(f.name(file), data)
}
