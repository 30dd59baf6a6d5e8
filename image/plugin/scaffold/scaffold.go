// Package scaffold writes a new plugin's module.
package scaffold

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// The template is a plugin with this name. A valid name needs no quoting anywhere in it.
const placeholder = "myplugin"

//go:embed all:template
var template embed.FS

// New writes a plugin named after dir, which must be absent or empty. Keelson
// is a checkout's folder or a git URL. On an error, dir is left as it was.
func New(ctx context.Context, dir, keelson string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	name := filepath.Base(dir)
	if err := checkTarget(dir, name); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(filepath.Dir(dir), "."+name+"-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()
	module := filepath.Join(stage, name)
	if err := writeTemplate(module, name); err != nil {
		return err
	}
	if err := writeModule(ctx, module, name, keelson); err != nil {
		return err
	}
	return moveInto(module, dir)
}

func checkTarget(dir, name string) error {
	if !regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`).MatchString(name) {
		return fmt.Errorf("the folder names the plugin, and %q will not do: "+
			"use up to 40 lower-case letters, digits and inner dashes, a letter first", name)
	}
	switch entries, err := os.ReadDir(dir); {
	case len(entries) > 0, errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s is in use: name a new or empty folder", dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

func writeTemplate(dir, name string) error {
	return fs.WalkDir(template, "template", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative := strings.TrimSuffix(strings.TrimPrefix(path, "template"), ".tmpl")
		target := filepath.Join(dir, strings.ReplaceAll(relative, placeholder, name))
		if entry.IsDir() {
			return os.Mkdir(target, 0o755)
		}
		content, err := template.ReadFile(path)
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if bytes.HasPrefix(content, []byte("#!")) {
			mode = 0o755
		}
		return os.WriteFile(target, bytes.ReplaceAll(content, []byte(placeholder), []byte(name)), mode)
	})
}

// moveInto keeps a folder that exists, because it may be a shell's working folder.
func moveInto(from, to string) error {
	if _, err := os.Stat(to); err != nil {
		return os.Rename(from, to)
	}
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}
