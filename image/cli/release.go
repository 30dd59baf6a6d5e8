package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/bootkey"
	"keelson.dev/keelson/image/build/releases"
	"keelson.dev/keelson/sdk/upgrade"
)

func keyCommand() *cobra.Command {
	var (
		secureBoot bool
		from       string
	)
	cmd := &cobra.Command{
		Use:   "key NAME",
		Short: "Make a key pair that signs releases and drop-ins, or what a device boots",
		Long: `Write NAME.key, which you keep secret, and NAME.pub, which you name in build.keys.
A device takes only what is signed with a key that its image has.

With --secure-boot, write a boot key: NAME.key for build --boot-key, NAME.crt for build.os.boot_certificate,
and in NAME.enroll the files that make UEFI firmware or U-Boot trust it.`,
		Args: withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("from") && (!secureBoot || from == "") {
				return errors.New("--from needs a key, and --secure-boot")
			}
			if secureBoot {
				written, err := bootkey.New(cmd.Context(), args[0], from)
				if err != nil {
					return err
				}
				return printf(cmd, "Wrote %s\n", strings.Join(written, ", "))
			}
			private, public, err := releases.NewKey(args[0])
			if err != nil {
				return err
			}
			return printf(cmd, "Wrote %s and %s\n", private, public)
		},
	}
	cmd.Flags().BoolVar(&secureBoot, "secure-boot", false, "make a boot key")
	cmd.Flags().StringVar(&from, "from", "",
		"for a boot key, take this RSA `KEY` and write no NAME.key: a file, or a PKCS #11 URI")
	return cmd
}

func signCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "sign RELEASE --key FILE",
		Short: "Print a key's signature of a release",
		Long: `Print a signature for a release that is unsigned, or that is signed with another key.
The release's file is not changed.`,
		Args: withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			signature, err := releases.Signature(args[0], keyFile)
			if err != nil {
				return err
			}
			return printf(cmd, "%s\n", signature)
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the private key's `FILE`")
	require(cmd, "key")
	return cmd
}

func releaseCommand() *cobra.Command {
	var (
		options  releases.Options
		describe string
	)
	cmd := &cobra.Command{
		Use:   "release ROOT --key FILE --out FILE",
		Short: "Pack and sign a root, for devices to upgrade to",
		Long: `Pack and sign ROOT, a whole root filesystem such as a .squashfs from build, and print the version and
the checksum that an OSUpgrade needs. A squashfs or an ext4 is refused if it could not boot, or if it contains
a site's keys. For a key with a passphrase, give --key <(openssl pkey -in release.key).`,
		Example: "  keelson-image release gateway.squashfs --key release.key --out gateway-2.0.keelson",
		Args:    withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			packed, err := releases.PackFile(cmd.Context(), options, args[0], describe)
			if err != nil {
				return err
			}
			return printPacked(cmd, packed)
		},
	}
	addReleaseFlags(cmd, &options)
	cmd.Flags().StringVar(&describe, "describe", "",
		"a copy of the root's "+upgrade.ReleaseFile+", as `FILE`, if the root is no squashfs or ext4")
	return cmd
}

func addReleaseFlags(cmd *cobra.Command, options *releases.Options) {
	flags := cmd.Flags()
	flags.StringArrayVar(&options.KeyFiles, "key", nil,
		"a private key's `FILE`; repeat it for devices that trust different keys")
	unsigned := flags.Bool("unsigned", false, "do not sign, so that the signature can be made elsewhere")
	flags.StringVar(&options.Out, "out", "", "the `FILE` to write")
	flags.BoolVar(&options.Compress, "zstd", false,
		"compress the root with zstd; every device then downloads the whole file, and not only what it lacks")
	flags.StringSliceVar(&options.DowngradeFrom, "downgrade-from", nil,
		"let the release replace this newer `VERSION` on a device (repeatable)")
	cmd.MarkFlagsOneRequired("key", "unsigned")
	cmd.MarkFlagsMutuallyExclusive("key", "unsigned")
	require(cmd, "out")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		// cobra is content with --unsigned=false.
		if flags.Changed("unsigned") && !*unsigned && len(options.KeyFiles) == 0 {
			return errors.New("there is no key to sign with: give --key FILE, or --unsigned")
		}
		return nil
	}
}

// printPacked prints what a request for the release needs.
func printPacked(cmd *cobra.Command, packed releases.Packed) error {
	if packed.Unordered {
		cmd.PrintErrf("warning: devices will refuse this release, since nothing tells that %q is newer than theirs; "+
			"give build.version a number, or build with SOURCE_DATE_EPOCH\n", packed.Version)
	}
	return printf(cmd, "version: %q\nsha256: %q\n", packed.Version, packed.SHA256)
}
