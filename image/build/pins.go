package build

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/internal/tree"
)

const sha256Prefix = "sha256:"

// recordBorrowed notes the add-ons, values and files that come from outside the
// config's folder. What is inside is the board's own text, kept with the lock file.
func (b *Builder) recordBorrowed(ctx context.Context, config string) error {
	own, err := filepath.Abs(filepath.Dir(config))
	if err != nil {
		return err
	}
	sources := map[string]string{
		"os.boot_certificate": b.Settings.OS.BootCertificate, "os.fit.devicetree": b.Settings.OS.FIT.Devicetree,
	}
	for dest, source := range b.Settings.Files {
		sources["files."+dest] = source
	}
	for name, source := range b.Settings.Addons {
		sources["addons."+name] = source
	}
	for name, chart := range b.Settings.Charts {
		sources["charts."+name+".component"] = chart.Component
		for i, source := range chart.Values {
			sources[fmt.Sprintf("charts.%s.values.%d", name, i)] = source
		}
	}
	for name, kustomization := range b.Settings.Kustomizations {
		sources["kustomizations."+name+".component"] = kustomization.Component
	}
	for key, source := range sources {
		if source == "" || isWithin(own, source) {
			continue
		}
		files, fill := tree.Tree{}, tree.Tree.Copy
		if strings.HasPrefix(key, "addons.") {
			fill = copyThroughLinks
		}
		if err := fill(files, "/", source); err != nil {
			return fmt.Errorf("build.%s: %w", key, err)
		}
		hidePrivate(files)
		if err := b.recordTree(ctx, lockfile.Input{Kind: lockfile.Borrowed, Name: key}, files); err != nil {
			return fmt.Errorf("build.%s: %w", key, err)
		}
	}
	return nil
}

// hidePrivate keeps out of a digest the files that not everyone may read, since it might give a password away.
func hidePrivate(files tree.Tree) {
	for name, node := range files {
		if node.Mode.IsRegular() && node.Mode&0o004 == 0 {
			files.Text(name, "private")
		}
	}
}

func isWithin(dir, name string) bool {
	dir, dirErr := filepath.EvalSymlinks(dir)
	name, nameErr := filepath.EvalSymlinks(name)
	inside, err := filepath.Rel(dir, name)
	return errors.Join(dirErr, nameErr, err) == nil && filepath.IsLocal(inside)
}

// recordFile notes a file, or a folder, of this machine as an input.
func (b *Builder) recordFile(ctx context.Context, input lockfile.Input, source string) error {
	files := tree.Tree{}
	if err := files.Copy("/", source); err != nil {
		return err
	}
	if file := files["/"]; file.Mode.IsRegular() {
		digest, err := b.cache.FileDigest(ctx, file.Source)
		b.record(input, digest)
		return err
	}
	files.Publish()
	return b.recordTree(ctx, input, files)
}

func (b *Builder) recordTree(ctx context.Context, input lockfile.Input, files tree.Tree) error {
	digest, err := files.Digest(ctx, b.cache)
	b.record(input, digest)
	return err
}

func (b *Builder) record(input lockfile.Input, sha256 string) {
	input.Digest = sha256Prefix + sha256
	b.inputs = append(b.inputs, input)
}

// checkPins compares the inputs so far with the lock file.
func (b *Builder) checkPins() error {
	if b.pins == nil {
		return nil
	}
	inputs := b.inputs
	if b.moving != nil {
		inputs = slices.DeleteFunc(slices.Clone(inputs), func(in lockfile.Input) bool { return !b.pins.Has(in) })
	}
	return b.stale(b.pins.Differences(inputs))
}

func (b *Builder) stale(differences []string) error {
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("the inputs are not those of the lock file:\n  %s\nif that is intended, run: %s\n"+
		"with --only NAME for each, it leaves the other pins as they are",
		strings.Join(differences, "\n  "), b.lockCommand)
}
