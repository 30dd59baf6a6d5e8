package build

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/internal/cache"
)

// LockOnly chooses the named inputs afresh, and pins whatever has no pin yet, such as the images of a chart's new
// version. Every other input must be as it is pinned.
func LockOnly(ctx context.Context, c *cache.Cache, opts Options, names lockfile.Selection) error {
	b, lock, err := start(c, opts)
	if err != nil {
		return err
	}
	defer b.Close()
	target, path := Target(b.Settings, opts.Format), lockfile.Beside(opts.Config)
	before := lock[target]
	if before == nil {
		return fmt.Errorf("%s pins nothing for %s; give the build's --format, --arch and --init, or leave out --only",
			path, target)
	}
	b.moving, b.pins = names, slices.DeleteFunc(slices.Clone(before), func(in lockfile.Input) bool {
		return in.Kind != lockfile.Deb && names.Has(in) // movePackages needs to know what was installed
	})
	packages, err := b.collect(ctx, opts)
	if err != nil {
		return err
	}
	if unknown := names.Unknown(slices.Concat(before, b.inputs)); len(unknown) > 0 {
		return fmt.Errorf("%s has no input called %q; give a name or a kind from %s",
			target, strings.Join(unknown, `" or "`), path)
	}
	if _, err := debian.Fetch(ctx, b.cache, packages); err != nil {
		return err
	}
	changes := before.Changes(b.inputs)
	if len(changes) == 0 {
		b.cache.Note("nothing has moved")
		return nil
	}
	if err := lockfile.Update(path, target, b.inputs); err != nil {
		return err
	}
	for _, line := range changes {
		b.cache.Note(line)
	}
	return nil
}

// movePackages takes today's version of the packages that are named or not pinned yet.
func (b *Builder) movePackages(ctx context.Context, request debian.Request) ([]debian.Package, error) {
	pinned := debian.AtMirror(pinnedPackages(b.pins), request.Mirror)
	moves := func(name string) bool {
		input := lockfile.Input{Kind: lockfile.Deb, Name: name}
		return b.moving.Has(input) || (slices.Contains(request.Packages, name) && !b.pins.Has(input))
	}
	if !slices.ContainsFunc(request.Packages, moves) && !slices.ContainsFunc(b.pins.Of(lockfile.Deb), b.moving.Has) {
		return pinned, nil
	}
	today, err := debian.Resolve(ctx, b.cache, request)
	if err != nil {
		return nil, err
	}
	b.pins = slices.DeleteFunc(b.pins, func(in lockfile.Input) bool { return in.Kind == lockfile.Deb })
	return debian.Move(ctx, b.cache, pinned, today, moves)
}
