package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// Options says what to build.
type Options struct {
	// Config is the board's config file.
	Config string
	board.Overrides
	Format Format
	// Keelson is a checkout, or a release's tarball or folder.
	Keelson string
	// BootKey is the file or the PKCS #11 URI of the key of build.os.boot_certificate.
	BootKey string
	// Offline uses the cache and local files alone.
	Offline bool
	// DropIns are devices' files for [Validate] to check against the board.
	DropIns []string
	// Sites is the folder with an [Installer]'s drop-ins, or [NoSites].
	Sites string
}

// Target names the part of the lock file that a build uses.
func Target(s board.Settings, format Format) string {
	if format.whole() {
		return s.Arch + "-" + s.Init + "-debian"
	}
	return s.Arch + "-" + s.Init
}

// Image builds the file out, whole or not at all. The inputs must be those of
// the lock file; a target that it does not have yet is added to it.
func Image(ctx context.Context, c *cache.Cache, opts Options, out string) (report Report, err error) {
	defer func() { err = explainFull(err, c, out) }()
	b, lock, err := start(c, opts)
	if err != nil {
		return Report{}, err
	}
	defer b.Close()
	b.pins = lock[Target(b.Settings, opts.Format)]
	if err := errors.Join(b.checkFormat(opts.Format, out), b.checkNotAnInput(opts, out)); err != nil {
		return Report{}, err
	}
	if b.bootKey, err = b.openBootKey(ctx, opts); err != nil {
		return Report{}, err
	}
	file, err := output.Create(out)
	if err != nil {
		return Report{}, err
	}
	defer file.Discard()
	if err := b.addSites(ctx, opts); err != nil {
		return Report{}, err
	}
	packages, err := b.collect(ctx, opts)
	if err != nil {
		return Report{}, err
	}
	if report, err = b.write(ctx, opts.Format, packages, file); err != nil {
		return report, err
	}
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	if b.pins == nil {
		if err := b.saveLock(opts); err != nil {
			return Report{}, err
		}
	}
	return report, file.Commit(b.outputMode())
}

// Lock chooses every input afresh, gets it into the cache, and pins it.
func Lock(ctx context.Context, c *cache.Cache, opts Options) error {
	b, _, err := start(c, opts)
	if err != nil {
		return err
	}
	defer b.Close()
	packages, err := b.collect(ctx, opts)
	if err != nil {
		return err
	}
	if _, err := debian.Fetch(ctx, b.cache, packages); err != nil {
		return err
	}
	return b.saveLock(opts)
}

func start(c *cache.Cache, opts Options) (*Builder, lockfile.File, error) {
	settings, err := board.Load(opts.Config, opts.Overrides)
	if err != nil {
		return nil, nil, err
	}
	lock, err := lockfile.Read(lockfile.Beside(opts.Config))
	if err != nil {
		return nil, nil, err
	}
	if opts.Offline {
		c = c.Offline()
	}
	b, err := New(c, settings)
	if err != nil {
		return nil, nil, err
	}
	b.offline = opts.Offline
	b.lockCommand = fmt.Sprintf("keelson-image lock --config %q --format %s --arch %s --init %s --keelson %q",
		opts.Config, opts.Format, settings.Arch, settings.Init, opts.Keelson)
	return b, lock, nil
}

func (b *Builder) checkFormat(format Format, out string) error {
	switch {
	case format == Sysext && b.init() != osimage.Systemd:
		return errors.New("a sysext needs systemd; for OpenRC, build an overlay (.tar)")
	case format == Sysext && filepath.Ext(out) != ".raw":
		return fmt.Errorf("systemd finds a sysext only as NAME.raw; rename %s", out)
	case format.bootable() && b.Settings.OS.Kernel == board.NoKernel:
		return errors.New("a disk needs a kernel; set build.os.kernel to a Debian package, or build a .squashfs")
	case format.whole() && os.Geteuid() != 0:
		return errors.New("installing Debian needs root; run this with sudo, or build an overlay (.tar)")
	}
	return nil
}

// checkNotAnInput keeps a mistyped --out from replacing a file that the build reads.
func (b *Builder) checkNotAnInput(opts Options, out string) error {
	inputs := append([]string{opts.Config, lockfile.Beside(opts.Config), opts.Keelson}, b.Settings.Images.Archives...)
	inputs = append(inputs, opts.BootKey, b.Settings.OS.BootCertificate, b.Settings.OS.FIT.Devicetree)
	if output.IsAmong(out, slices.AppendSeq(inputs, maps.Values(b.Settings.Files))) {
		return fmt.Errorf("%s is an input of the build; give --out another name", out)
	}
	return nil
}

// collect gathers every input and checks it against the pins. It returns Debian's packages, if the format has any.
func (b *Builder) collect(ctx context.Context, opts Options) (packages []debian.Package, err error) {
	if err := b.recordBorrowed(ctx, opts.Config); err != nil {
		return nil, err
	}
	if err := b.validate(ctx, opts); err != nil {
		return nil, err
	}
	b.leaveOutAssets()
	if err := b.AddPrograms(ctx); err != nil {
		return nil, err
	}
	if err := b.gatherImages(ctx); err != nil {
		return nil, err
	}
	if opts.Format.whole() {
		if packages, err = b.choosePackages(ctx); err != nil {
			return nil, err
		}
	}
	return packages, b.checkPins()
}

func (b *Builder) saveLock(opts Options) error {
	path, name := lockfile.Beside(opts.Config), Target(b.Settings, opts.Format)
	if err := lockfile.Update(path, name, b.inputs); err != nil {
		return err
	}
	b.cache.Note(fmt.Sprintf("pinned %d inputs for %s in %s", len(b.inputs), name, path))
	return nil
}

// outputMode keeps an image as private as the most private of the board's files and the drop-ins.
func (b *Builder) outputMode() fs.FileMode {
	for _, node := range tree.Merge(b.Parts.Board, b.sites.files) {
		if node.Mode&0o004 == 0 {
			return 0o600
		}
	}
	return 0o644
}

func explainFull(err error, c *cache.Cache, out string) error {
	if err != nil && output.IsFull(err) {
		return fmt.Errorf("a disk is full, so %s was not written; make room in its folder or in the cache %s: %w",
			out, c.Dir(), err)
	}
	return err
}
