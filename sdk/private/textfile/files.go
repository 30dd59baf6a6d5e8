package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/settings"
)

// Read returns the bytes of a regular file of at most limit bytes. Its errors
// call the file by name.
func Read(fsys fs.FS, file, name string, limit settings.Size) ([]byte, error) {
	info, err := fs.Stat(fsys, file)
	if err != nil {
		return nil, Named(name, err)
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return nil, fmt.Errorf("%s: not a regular file", name)
	}
	opened, err := fsys.Open(file)
	if err != nil {
		return nil, Named(name, err)
	}
	defer func() { _ = opened.Close() }() // it was only read
	data, err := io.ReadAll(io.LimitReader(opened, int64(limit)+1))
	if err != nil {
		return nil, Named(name, err)
	}
	return data, CheckSize(name, data, limit)
}

// CheckSize refuses a file that is over a limit.
func CheckSize(name string, data []byte, limit settings.Size) error {
	if settings.Size(len(data)) > limit {
		return fmt.Errorf("%s: the file is larger than the limit of %s; split it", name, limit)
	}
	return nil
}

// Named replaces the path in a file system's error by the name that the user knows.
func Named(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// Leftover reports whether a file or folder is hidden, or is one that editors,
// archivers and file systems leave beside the real ones.
func Leftover(name string) bool {
	return leftoverName.MatchString(name)
}

var (
	leftoverName = regexp.MustCompile(`(?i)^[.#~]|~$|^(__MACOSX|lost\+found)$|` +
		`\.(bak|old|orig|rej|swp|tmp|rpmnew|rpmsave|dpkg-[a-z]+)$`)
	copySuffix = regexp.MustCompile(`(?i)( - copy( \(\d+\))?| copy( \d+)?| ?\((\d+|copy|another copy)\)|` +
		`\.(bak|old|orig))$`)
)

// Wanted reports whether a folder's file is to be read: it has one of the
// extensions, in any case, and is no leftover. A file whose author's intent is
// unclear is an error: "a.yaml.txt", or "a - Copy.yaml" beside "a.yaml".
func Wanted(name string, folder []fs.DirEntry, extensions ...string) (bool, error) {
	hasExtension := func(name string) bool { return slices.Contains(extensions, strings.ToLower(path.Ext(name))) }
	extension := path.Ext(name)
	stem := strings.TrimSuffix(name, extension)
	switch {
	case Leftover(name):
		return false, nil
	case strings.EqualFold(extension, ".txt") && hasExtension(stem):
		return false, fmt.Errorf("an editor seems to have added %q to the name; rename the file to %s, or remove it",
			extension, stem)
	case !hasExtension(name):
		return false, nil
	}
	original := copySuffix.ReplaceAllString(stem, "") + extension
	if original != name && slices.ContainsFunc(folder, func(e fs.DirEntry) bool { return e.Name() == original }) {
		return false, fmt.Errorf("this looks like an accidental copy of %s; remove it, or give it a name of its own",
			original)
	}
	return true, nil
}
