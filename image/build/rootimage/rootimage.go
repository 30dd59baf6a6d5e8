// Package rootimage checks a root that another tool may have built: a folder, or a
// file that is meant for a root slot, which it reads without mounting.
package rootimage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/sitekeys"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	bootConfig = bootable.BootConfig
	// maxLinks is the kernel's limit for one path.
	maxLinks = 40
)

var bootFiles = regexp.MustCompile(`(?m)^\s*set keelson_(?:kernel|initrd)=['"]?(/[^'"\s$]+)['"]?\s*$`)

// Examine returns the release that a root is of, or says why no device could boot it or should get it.
// copyOfRelease, if set, names a copy of the root's [upgrade.ReleaseFile].
func Examine(ctx context.Context, file, copyOfRelease string) (upgrade.Release, error) {
	release, err := examine(ctx, file, copyOfRelease)
	if err != nil {
		return release, fmt.Errorf("%s cannot be released: %w", file, err)
	}
	return release, nil
}

func examine(ctx context.Context, file, copyOfRelease string) (release upgrade.Release, err error) {
	if file, err = filepath.Abs(file); err != nil { // or the tools could take it for an option
		return release, err
	}
	kind, err := identify(file)
	if err != nil {
		return release, err
	}
	if copyOfRelease != "" {
		if release, err = upgrade.ReadRelease(copyOfRelease); err != nil {
			return release, err
		}
	}
	var own []byte
	if kind.open != nil {
		files, err := kind.open(ctx, file)
		if err == nil {
			err = checkBoots(ctx, files)
		}
		if err == nil {
			err = checkHashTree(ctx, files, file)
		}
		if err == nil {
			err = refuseSiteKeys(ctx, files)
		}
		if err == nil {
			own, err = readFile(ctx, files, upgrade.ReleaseFile)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return release, err
		}
	}
	switch {
	case own != nil:
		return reconcile(own, release, copyOfRelease)
	case copyOfRelease == "":
		return release, fmt.Errorf("cannot find %s in this %s; give a copy with --describe",
			upgrade.ReleaseFile, kind.name)
	}
	return release, nil
}

// reconcile refuses a copy from another build: devices would check the wrong release, and never commit it.
func reconcile(own []byte, copied upgrade.Release, copyName string) (release upgrade.Release, _ error) {
	if err := json.Unmarshal(own, &release); err != nil {
		return release, fmt.Errorf("its %s is damaged; build it again: %w", upgrade.ReleaseFile, err)
	}
	if copyName != "" && !reflect.DeepEqual(release, copied) {
		return release, fmt.Errorf("%s (release %s) differs from the root's own %s (%s); leave --describe out",
			copyName, copied.Version, upgrade.ReleaseFile, release.Version)
	}
	return release, nil
}

func checkBoots(ctx context.Context, files filesystem) error {
	switch found, err := hasAny(ctx, files, "/sbin/init", "/init", "/usr/lib/systemd/systemd", "/sbin/openrc-init"); {
	case err != nil:
		return err
	case !found:
		return errors.New("it has no init system at /sbin/init, like an overlay or a system extension; give " +
			wholeRoot)
	}
	script, err := readFile(ctx, files, bootConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another boot loader has its own place for the kernel
	}
	for _, named := range bootFiles.FindAllSubmatch(script, -1) {
		if found, err := hasAny(ctx, files, string(named[1])); err != nil {
			return err
		} else if !found {
			return fmt.Errorf("its %s names %s, which it lacks; add that, or correct the name", bootConfig, named[1])
		}
	}
	return err
}

// refuseSiteKeys searches the folders in which a device reads its config.
func refuseSiteKeys(ctx context.Context, files filesystem) error {
	contents := tree.Tree{}
	for _, dir := range []string{path.Dir(config.BoardFile), config.DeviceDir} {
		found, err := files.walk(ctx, dir)
		if err != nil {
			return err
		}
		for _, file := range found {
			if file.size > int(tomlfile.MaxSize) { // no device reads it as config, but its name may mark it as a key
				contents.Text(file.path, "")
				continue
			}
			// By the length too, since debugfs has no exit code for what it cannot read.
			content, err := files.read(ctx, file.id)
			if err != nil || len(content) < file.size {
				return unreadable(file.path) // the error would quote the content
			}
			contents.Text(file.path, content[:file.size])
		}
	}
	return sitekeys.Refuse(contents)
}

func unreadable(name string) error {
	return fmt.Errorf("its %s cannot be read; if it is damaged, copy or build it again", name)
}

func hasAny(ctx context.Context, files filesystem, names ...string) (bool, error) {
	for _, name := range names {
		if _, err := resolve(ctx, files, name); !errors.Is(err, fs.ErrNotExist) {
			return err == nil, err
		}
	}
	return false, nil
}

func readFile(ctx context.Context, files filesystem, name string) ([]byte, error) {
	name, err := resolve(ctx, files, name)
	if err != nil {
		return nil, err
	}
	text, err := files.read(ctx, name)
	return []byte(text), err
}

// resolve follows links inside the root, to a regular file that is not empty.
func resolve(ctx context.Context, files filesystem, name string) (string, error) {
	reached, rest, last := "/", strings.Split(name, "/"), entry{}
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := path.Join(reached, rest[0])
		var err error
		if last, err = files.stat(ctx, next); err != nil {
			return "", err
		}
		if rest = rest[1:]; last.target == "" {
			reached = next
			continue
		}
		if links++; path.IsAbs(last.target) {
			reached = "/"
		}
		rest = append(strings.Split(last.target, "/"), rest...)
	}
	if !last.regular || last.size == 0 {
		return "", &os.PathError{Op: "find", Path: name, Err: fs.ErrNotExist}
	}
	return reached, nil
}
