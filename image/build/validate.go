package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/image/build/sitekeys"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// Validate checks a board as [Image] does, but gathers no images and ignores the lock file.
func Validate(ctx context.Context, c *cache.Cache, opts Options) error {
	b, _, err := start(c, opts)
	if err != nil {
		return err
	}
	defer b.Close()
	opts.Format = Disk // it carries the most, and a drop-in may be for that
	if err := b.validate(ctx, opts); err != nil {
		return err
	}
	return b.validateDropIns(ctx, opts.DropIns)
}

// validate takes the Builder as far as its Survey, with every check that an image for devices must pass.
func (b *Builder) validate(ctx context.Context, opts Options) error {
	if err := b.AddBoard(opts.Config); err != nil {
		return err
	}
	if opts.Format.whole() {
		b.TurnOnFirewall()
		b.turnOnSealed()
	}
	if err := b.LoadConfig(); err != nil {
		return err
	}
	if err := b.AddSoftware(ctx, opts.Keelson); err != nil {
		return err
	}
	if err := sitekeys.Refuse(tree.Merge(b.Parts.Manifests, b.Parts.Board)); err != nil {
		return b.inUsersTerms(err)
	}
	// Before any plugin runs, since it may be the very file that was swapped.
	if err := b.checkPins(); err != nil {
		return err
	}
	if err := b.surveyAndPreflight(ctx); err != nil {
		return err
	}
	if opts.Format.whole() {
		b.warnOfClosedSSH(b.snapshot.Graph.Contributions(sdk.Firewall))
		b.warnOfLoneRecoveryKeys()
	}
	return nil
}

// surveyAndPreflight reports a refusal by Kubernetes's own programs ahead of a guess about an operator's images.
func (b *Builder) surveyAndPreflight(ctx context.Context) error {
	err := b.Survey(ctx)
	if !b.Needs.Complete {
		return err
	}
	return cmp.Or(b.inUsersTerms(b.preflight(ctx, b.surveyRoot(), b.snapshot)), err)
}

// checkDropInKey sees that a board that takes drop-ins from a USB stick trusts a key to sign them.
func (b *Builder) checkDropInKey() error {
	if b.Config == nil || b.Config.DropInLabel == "" {
		return nil
	}
	if err := b.Parts.Board.Below(upgrade.KeysDir).WriteDir(filepath.Join(b.Scratch, "keys")); err != nil {
		return err
	}
	if _, err := artifact.ReadKeys(b.keysDir()); err != nil {
		return errors.New("node.drop_in_label is set, but the image would trust no key to sign a drop-in; " +
			"run `keelson-image key release` and set build.keys = [\"release.pub\"]")
	}
	return nil
}

// keysDir has the image's keys, if the board takes drop-ins from a USB stick.
func (b *Builder) keysDir() string { return filepath.Join(b.Scratch, "keys", upgrade.KeysDir) }

// validateDropIns checks each file as its own device would have it: alone, over the board's config.
func (b *Builder) validateDropIns(ctx context.Context, files []string) error {
	board := b.Config
	for _, file := range files {
		content, err := textfile.Read(os.DirFS(filepath.Dir(file)), filepath.Base(file), file, tomlfile.MaxSize)
		if err != nil {
			return err
		}
		if b.Config, err = board.With(file, content); err != nil {
			return err
		}
		if err := errors.Join(b.checkCarried(board, file), b.checkSigned(board, file, content)); err != nil {
			return err
		}
		if err := b.surveyAndPreflight(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) checkCarried(board *config.Config, file string) error {
	for _, name := range slices.Sorted(maps.Keys(b.Config.Plugins)) {
		if b.Config.Plugins[name].Enabled && !board.Plugins[name].Enabled {
			return fmt.Errorf("%s needs the plugin %s, which the board's image does not carry; "+
				"correct the drop-in, or name the plugin in build.spare_plugins", file, name)
		}
	}
	return nil
}

func (b *Builder) checkSigned(board *config.Config, file string, content []byte) error {
	if board.DropInLabel == "" {
		return nil
	}
	_, err := media.File{Source: file, Content: content}.VerifyIn(b.keysDir())
	if errors.Is(err, media.ErrUnsigned) {
		b.cache.Note(file + " is not signed, so a device takes it from root and not from a USB stick")
		return nil
	}
	return err
}
