package cli

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const dropInKeyUsage = "sign with this private key's `FILE`, for a stick; repeat it for several"

func siteSignCommand() *cobra.Command {
	var keyFiles []string
	cmd := &cobra.Command{
		Use:     "sign FILE... --key FILE",
		Short:   "Sign drop-ins in place, so that a device takes them from a stick",
		Example: "  keelson-image site sign plant/a.toml --key release.key",
		Args:    withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, files []string) error {
			keys, err := readPrivateKeys(keyFiles)
			if err != nil {
				return err
			}
			signed := make([][]byte, len(files))
			for i, file := range files { // all before any is written
				if signed[i], err = signDropIn(file, keys); err != nil {
					return err
				}
			}
			for i, file := range files {
				if err := durable.WriteFile(file, signed[i], 0o600); err != nil {
					return err
				}
				if _, err := fmt.Fprintln(cmd.OutOrStdout(), "Signed", file); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&keyFiles, "key", nil, dropInKeyUsage)
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return cmd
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

func readPrivateKeys(files []string) (keys []ed25519.PrivateKey, err error) {
	for _, file := range files {
		key, err := artifact.ReadPrivateKey(file)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// readKeys refuses to write drop-ins that the board's devices would not take from a stick.
func (p *sitePlan) readKeys(configFile string, keyFiles []string) (err error) {
	if p.keys, err = readPrivateKeys(keyFiles); err != nil || p.board == nil || p.board.DropInLabel == "" {
		return err
	}
	if len(p.keys) == 0 {
		return fmt.Errorf("%s sets node.drop_in_label, and a device takes only a signed drop-in from a stick; "+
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
