package build

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// checkDropIns keeps drop-ins out of the image, and sees that its devices can take one.
func (b *builder) checkDropIns() error {
	// A lab's image is for one node, and is how that gets its drop-in.
	if !b.lenient {
		if err := RefuseSiteKeys(merge(b.parts.manifests, b.parts.board)); err != nil {
			return b.inUsersTerms(err)
		}
	}
	if b.config == nil || b.config.DropInLabel == "" {
		return nil
	}
	if err := b.parts.board.Below(upgrade.KeysDir).WriteDir(filepath.Join(b.scratch, "keys")); err != nil {
		return err
	}
	if _, err := artifact.ReadKeys(b.keysDir()); err != nil {
		return b.tolerate(errors.New("node.drop_in_label is set, but the image would trust no key to sign a drop-in; " +
			"run `keelson-image key release` and set build.keys = [\"release.pub\"]"))
	}
	return nil
}

// keysDir has the image's keys, if the board takes drop-ins from a stick.
func (b *builder) keysDir() string { return filepath.Join(b.scratch, "keys", upgrade.KeysDir) }

// validateDropIns checks each file as its own device would have it: alone, over the board's config.
func (b *builder) validateDropIns(ctx context.Context, files []string) error {
	board := b.config
	for _, file := range files {
		content, err := textfile.Read(os.DirFS(filepath.Dir(file)), filepath.Base(file), file, tomlfile.MaxSize)
		if err != nil {
			return err
		}
		if b.config, err = board.With(file, content); err != nil {
			return err
		}
		if err := errors.Join(b.checkCarried(board, file), b.checkSigned(board, file, content)); err != nil {
			return err
		}
		if err := os.RemoveAll(filepath.Join(b.scratch, "root")); err != nil { // the last survey's
			return err
		}
		if _, err := b.survey(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) checkCarried(board *config.Config, file string) error {
	for _, name := range slices.Sorted(maps.Keys(b.config.Plugins)) {
		if b.config.Plugins[name].Enabled && !board.Plugins[name].Enabled {
			return fmt.Errorf("%s needs the plugin %s, which the board's image does not carry; "+
				"correct the drop-in, or name the plugin in build.spare_plugins", file, name)
		}
	}
	return nil
}

func (b *builder) checkSigned(board *config.Config, file string, content []byte) error {
	if board.DropInLabel == "" {
		return nil
	}
	_, err := media.File{Source: file, Content: content}.VerifyIn(b.keysDir())
	if errors.Is(err, media.ErrUnsigned) {
		b.cache.Note(file + " is not signed, so a device takes it from root and not from a stick")
		return nil
	}
	return err
}
