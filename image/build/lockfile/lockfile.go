// Package lockfile pins a board's inputs by digest, in a file beside its config.
package lockfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/BurntSushi/toml"
	"github.com/google/renameio/v2"
)

// Kind is a sort of input.
type Kind string

// The kinds of input.
const (
	Keelson       Kind = "keelson"
	Program       Kind = "program"
	Plugin        Kind = "plugin"
	Manifest      Kind = "manifest"
	Chart         Kind = "chart"
	Kustomization Kind = "kustomization"
	Borrowed      Kind = "file"
	Image         Kind = "image"
	Deb           Kind = "deb"
)

// Input is one thing that an image is made from.
type Input struct {
	Kind    Kind   `toml:"kind"`
	Name    string `toml:"name"`
	Version string `toml:"version,omitempty"`
	URL     string `toml:"url,omitempty"`
	// Digest is "sha256:" and hex digits.
	Digest string `toml:"digest"`
}

// Inputs is what one target is made from.
type Inputs []Input

// Of returns the inputs of one kind.
func (in Inputs) Of(kind Kind) Inputs {
	return slices.DeleteFunc(slices.Clone(in), func(input Input) bool { return input.Kind != kind })
}

// Digests maps each input's name to its digest.
func (in Inputs) Digests() map[string]string {
	digests := map[string]string{}
	for _, input := range in {
		digests[input.Name] = input.Digest
	}
	return digests
}

// Sorted returns the inputs by kind and name.
func (in Inputs) Sorted() Inputs {
	return slices.SortedFunc(slices.Values(in), func(a, b Input) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// Differences says how an input departs from these pins, a line for each.
func (in Inputs) Differences(found Inputs) []string {
	var lines []string
	for _, input := range found.Sorted() {
		switch pinned, ok := in.Of(input.Kind).Digests()[input.Name]; {
		case !ok:
			lines = append(lines, fmt.Sprintf("%s %s is not pinned", input.Kind, input.Name))
		case pinned != input.Digest:
			lines = append(lines, fmt.Sprintf("%s %s has checksum %s, but %s is pinned",
				input.Kind, input.Name, input.Digest, pinned))
		}
	}
	return lines
}

// File maps each target, such as "amd64-systemd", to its inputs.
type File map[string]Inputs

// Beside returns where the lock file of a board's config is.
func Beside(config string) string { return strings.TrimSuffix(config, ".toml") + ".lock" }

var validDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Read takes a missing file for an empty one.
func Read(path string) (File, error) {
	const wayOut = "restore it, or delete it and run `keelson-image lock`"
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the lock file: %w", err)
	}
	file := File{}
	meta, err := toml.Decode(string(text), &file)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w; %s", path, err, wayOut)
	case len(meta.Undecoded()) > 0:
		return nil, fmt.Errorf("%s has the unknown key %s; %s", path, meta.Undecoded()[0], wayOut)
	case len(file) == 0:
		return nil, fmt.Errorf("%s pins nothing; %s", path, wayOut)
	}
	for _, input := range slices.Concat(slices.Collect(maps.Values(file))...) {
		if !validDigest.MatchString(input.Digest) {
			return nil, fmt.Errorf("%s: the digest of %s %s is not sha256: and 64 hex digits; %s",
				path, input.Kind, input.Name, wayOut)
		}
	}
	return file, nil
}

// Update replaces one target's inputs and keeps the others, even those that
// another build is writing at the same time.
func Update(path, target string, inputs Inputs) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // not every filesystem can
	file, err := Read(path)
	if err != nil {
		return err
	}
	file[target] = inputs.Sorted()
	text := bytes.NewBufferString("# Written by keelson-image lock. Keep it in version control, beside the config.\n\n")
	encoder := toml.NewEncoder(text)
	encoder.Indent = ""
	if err := encoder.Encode(file); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, text.Bytes(), 0o644, renameio.WithTempDir(folder.Name())); err != nil {
		return fmt.Errorf("write the lock file: %w", err)
	}
	return nil
}
