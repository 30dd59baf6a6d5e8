package site

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/releases"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// Sign signs drop-ins in place. It changes none unless all can be signed.
func Sign(files, keyFiles []string) error {
	keys, err := releases.ReadKeys(keyFiles)
	if err != nil {
		return err
	}
	signed := make([][]byte, len(files))
	for i, file := range files {
		if signed[i], err = signDropIn(file, keys); err != nil {
			return err
		}
	}
	for i, file := range files {
		if err := durable.WriteFile(file, signed[i], 0o600); err != nil {
			return err
		}
	}
	return nil
}

func signDropIn(file string, keys []ed25519.PrivateKey) ([]byte, error) {
	content, err := textfile.Read(os.DirFS(filepath.Dir(file)), filepath.Base(file), file, tomlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	if parsed, err := tomlfile.Parse(file, content); err != nil {
		return nil, err
	} else if len(parsed.Table) == 0 {
		return nil, fmt.Errorf("%s sets nothing, as when the command that wrote it failed; write it again", file)
	}
	return media.File{Source: file, Content: content}.Sign(keys...)
}

// readKeys refuses to write drop-ins that the board's devices would not take from a USB stick.
func (p *sitePlan) readKeys(configFile string, keyFiles []string) (err error) {
	if p.keys, err = releases.ReadKeys(keyFiles); err != nil || p.board == nil || p.board.DropInLabel == "" {
		return err
	}
	if len(p.keys) == 0 {
		return fmt.Errorf("%s sets node.drop_in_label, and a device takes only a signed drop-in from a USB stick; "+
			"give --key NAME.key", configFile)
	}
	settings, err := board.Load(configFile, board.Overrides{})
	if err != nil || len(settings.Keys) == 0 { // the image may get its keys in another way
		return err
	}
	for _, file := range settings.Keys {
		public, _ := artifact.ReadPublicKey(file) // loading the board has checked it
		if slices.ContainsFunc(p.keys, func(key ed25519.PrivateKey) bool { return public.Equal(key.Public()) }) {
			return nil
		}
	}
	return fmt.Errorf("build.keys in %s has the public half of no --key, so its devices would refuse the drop-ins; "+
		"give a key that it has", configFile)
}
