package build

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/bootkey"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
)

// openBootKey returns nil if the build signs nothing.
func (b *Builder) openBootKey(ctx context.Context, opts Options) (*bootkey.Key, error) {
	certificate := b.Settings.OS.BootCertificate
	switch {
	case opts.BootKey != "" && !opts.Format.whole():
		return nil, fmt.Errorf("the format %s has no kernel to sign; leave --boot-key out", opts.Format)
	case opts.BootKey != "" && certificate == "":
		return nil, errors.New("--boot-key needs the key's certificate in build.os.boot_certificate")
	case certificate == "" || !opts.Format.whole():
		return nil, nil
	case opts.BootKey == "":
		return nil, fmt.Errorf("the board's devices boot only what the key of %s has signed; give it with --boot-key",
			filepath.Base(certificate))
	}
	key, err := bootkey.Open(ctx, opts.BootKey, certificate)
	return &key, err
}

// writeSlot writes what goes into a root slot, and returns the boot loader for a disk. base is the root's Debian.
func (b *Builder) writeSlot(ctx context.Context, out, base string, root osimage.Flat) (loader string, err error) {
	loader = bootable.Loader(base, b.Settings.Arch)
	if b.Settings.OS.Kernel == board.NoKernel {
		return loader, b.compress(ctx, out, root)
	}
	chain, err := bootable.NewChain(base, b.Settings, b.bootKey, b.Scratch)
	if err != nil {
		return "", err
	}
	if root, err = root.Without([]string{chain.BuildFiles()}); err != nil {
		return "", err
	}
	if own := chain.ReplacedBy(b.Parts.Board); own != "" {
		if b.Settings.OS.Boot != (board.Boot{}) {
			return "", fmt.Errorf("build.files replaces %s, which the build must make itself for "+
				"build.os.boot_certificate or build.os.fit; remove one or the other", own)
		}
		b.cache.Note("the root is not verified at boot, since build.files replaces " + own)
		return loader, b.compress(ctx, out, root)
	}
	if root, err = root.Without([]string{bootable.BootConfig}); err != nil {
		return "", err
	}
	err = b.cache.Step("compressing and hashing the image", func() error {
		return output.VerifiedSquashfs(ctx, out, root, b.Settings.OS.Compression, chain.Files(ctx))
	})
	if err != nil {
		return "", err
	}
	return chain.Loader(ctx)
}
