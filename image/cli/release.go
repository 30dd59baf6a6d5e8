package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/build/rootimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func releaseCommand() *cobra.Command {
	var (
		flags    releaseFlags
		describe string
	)
	cmd := &cobra.Command{
		Use:     "release ROOT --key FILE --out FILE",
		Short:   "Pack and sign a root, for devices to upgrade to",
		Example: "  keelson-image release gateway.squashfs --key release.key --out gateway-2.0.keelson",
		Args:    withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = root.Close() }()
			release, err := rootimage.Examine(cmd.Context(), args[0], describe)
			if err != nil {
				return err
			}
			if err := refuseSiteKeysInImage(cmd.Context(), args[0]); err != nil {
				return err
			}
			return flags.write(cmd, release, root, args[0], describe)
		},
	}
	flags.declare(cmd)
	cmd.Flags().StringVar(&describe, "describe", "",
		"a copy of the root's "+upgrade.ReleaseFile+", as `FILE`, if the root is no squashfs or ext4")
	return cmd
}

func labReleaseCommand() *cobra.Command {
	var (
		flags   releaseFlags
		options upOptions
		padding uint16
	)
	cmd := &cobra.Command{
		Use:   "release --release VERSION --key FILE --out FILE",
		Short: "Build what `up` would boot, as a release that this machine's nodes can upgrade to",
		Args:  withUsage(cobra.NoArgs),
		RunE: inLab(func(cmd *cobra.Command, _ lab.Lab, _ []string) error {
			spec, err := options.over(osimage.Spec{}, cmd.Flags())
			if err != nil {
				return err
			}
			c, err := cache.Default(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			release, root, err := lab.Release(cmd.Context(), c, spec, int(padding)<<20)
			if err != nil {
				return err
			}
			return flags.write(cmd, release, root, spec.Config)
		}),
	}
	flags.declare(cmd)
	options.declare(cmd.Flags())
	cmd.Flags().Uint16Var(&padding, "pad", 0, "make the root this many `MiB`")
	return cmd
}

// releaseFlags are those that both ways to a release share.
type releaseFlags struct {
	keys           []string
	out            string
	zstd, unsigned bool
	downgradeFrom  []string
}

func (f *releaseFlags) declare(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.keys, "key", nil, "a private key's `FILE`; repeat it for devices that trust different keys")
	cmd.Flags().BoolVar(&f.unsigned, "unsigned", false, "leave the signature to be made elsewhere")
	cmd.Flags().StringVar(&f.out, "out", "", "the `FILE` to write")
	cmd.Flags().BoolVar(&f.zstd, "zstd", false, "compress the root")
	cmd.Flags().StringSliceVar(&f.downgradeFrom, "downgrade-from", nil,
		"let it replace this newer `VERSION` on a device; repeat it for several")
	cmd.MarkFlagsOneRequired("key", "unsigned")
	cmd.MarkFlagsMutuallyExclusive("key", "unsigned")
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
}

// write prints what a request for the release needs.
func (f *releaseFlags) write(cmd *cobra.Command, release upgrade.Release, root io.ReadSeeker, inputs ...string) (err error) {
	if len(f.keys) == 0 && !f.unsigned { // cobra is content with --unsigned=false
		return errors.New("there is no key to sign with: give --key FILE, or --unsigned")
	}
	existing, _ := os.Stat(f.out) // nil is the same as no file
	for _, input := range append(inputs, f.keys...) {
		if info, _ := os.Stat(input); os.SameFile(info, existing) {
			return fmt.Errorf("%s is an input; give --out another name", f.out)
		}
	}
	recipe := artifact.Recipe{
		Release: release, Root: root, Compress: f.zstd, Scratch: filepath.Dir(f.out), DowngradeFrom: f.downgradeFrom,
	}
	for _, name := range f.keys {
		key, err := artifact.ReadPrivateKey(name)
		if err != nil {
			return err
		}
		recipe.Keys = append(recipe.Keys, key)
	}
	file, err := output.Create(f.out)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := recipe.Write(file); err != nil {
		return err
	}
	_, err = file.Seek(0, io.SeekStart)
	whole, measuring := artifact.Measure(file)
	if err := errors.Join(err, measuring, cmd.Context().Err()); err != nil {
		return err
	}
	if err := file.Commit(modeOf(root)); err != nil {
		return err
	}
	if !release.Numbered() && release.Built.Unix() <= tree.Epoch && len(f.downgradeFrom) == 0 {
		cmd.PrintErrf("warning: devices will refuse this release, since nothing tells that %q is newer than theirs; "+
			"give build.version a number, or build with SOURCE_DATE_EPOCH\n", release.Version)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "version: %q\nsha256: %q\n", release.Version, whole.SHA256)
	return err
}

// modeOf keeps a release as private as its root.
func modeOf(root io.Reader) os.FileMode {
	if file, ok := root.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&0o004 == 0 {
			return 0o600
		}
	}
	return 0o644
}
