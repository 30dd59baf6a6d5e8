package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
)

const (
	formats      = "overlay, sysext, squashfs, disk or installer"
	offlineUsage = "use only the cache and local files"
)

func buildCommand() *cobra.Command {
	var (
		flags boardFlags
		out   string
	)
	cmd := &cobra.Command{
		Use:   "build --config BOARD.toml --out FILE",
		Short: "Build a board's image",
		Long: `Validate a board's config with its plugins, gather what they need, and write it as:

  .tar       overlay   files to lay over your own root
  .raw       sysext    the same, as a systemd system extension
  .squashfs  squashfs  a whole read-only root, on Debian
  .img       disk      a bootable GPT disk with that root in one of two slots

With --format installer, it is a USB stick that installs that disk on a blank one, with the device's own drop-in.
The stick contains every site's secrets.

All but the first two need root, and a Debian or Ubuntu workstation. The output appears whole or not at all.
The first build pins its inputs in BOARD.lock, and a later one fails on an input that differs.
The board's plugins run on this machine, so build only with plugins that you trust.`,
		Example: "  keelson-image build --config gateway.toml --arch arm64 --init openrc --out gateway.tar",
		Args:    withUsage(cobra.NoArgs),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, _ []string) error {
			options, err := flags.parse(out)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("sites") && (options.Format != build.Installer || options.Sites == "") {
				return errors.New("--sites needs a folder, and --format installer")
			}
			options.Sites = cmp.Or(options.Sites, filepath.Join(filepath.Dir(options.Config), fleetDir))
			report, err := build.Image(cmd.Context(), c, options, out)
			if err := errors.Join(err, report.Print(cmd.OutOrStdout())); err != nil {
				return err
			}
			return printf(cmd, "\nWrote %s\n", out)
		}),
	}
	flags.declare(cmd)
	cmd.Flags().StringVar(&flags.format, "format", "", "the `FORMAT`: "+formats+" (default: by the extension)")
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` to write")
	cmd.Flags().StringVar(&flags.options.Sites, "sites", "",
		"for an installer, the `DIR` that site new --csv has written, or none (default: sites, beside the config)")
	cmd.Flags().StringVar(&flags.options.Version, "release", "", "the image's `VERSION` (default: build.version)")
	cmd.Flags().BoolVar(&flags.options.Offline, "offline", false, offlineUsage)
	cmd.Flags().StringVar(&flags.options.BootKey, "boot-key", "",
		"the `KEY` of build.os.boot_certificate: a file, or a PKCS #11 URI")
	require(cmd, "out")
	return cmd
}

func validateCommand() *cobra.Command {
	flags := boardFlags{format: string(build.Overlay)}
	cmd := &cobra.Command{
		Use:   "validate --config BOARD.toml",
		Short: "Check a board as a build would, and build nothing",
		Long: `Check a board as a build does first. Its plugins check the config, its API server checks every object
of every add-on, and the kubelet, containerd and the control plane's programs check their settings.
Each error names the file and line. No container image is gathered, and the lock file's pins are ignored.`,
		Args: withUsage(cobra.NoArgs),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, _ []string) error {
			options, err := flags.parse("")
			if err != nil {
				return err
			}
			if err := build.Validate(cmd.Context(), c, options); err != nil {
				return err
			}
			return printf(cmd, "valid: %s\n", options.Config)
		}),
	}
	flags.declare(cmd)
	cmd.Flags().BoolVar(&flags.options.Offline, "offline", false, offlineUsage)
	cmd.Flags().StringArrayVar(&flags.options.DropIns, "drop-in", nil,
		"also check a device's drop-in `FILE` against the board (repeatable)")
	return cmd
}

func lockCommand() *cobra.Command {
	var (
		flags boardFlags
		only  []string
	)
	cmd := &cobra.Command{
		Use:   "lock --config BOARD.toml",
		Short: "Pin a board's inputs as they are now, and download them to the cache",
		Long: `Choose the newest of every input, pin each by its SHA-256 in BOARD.lock beside the config, and fill
the cache for build --offline. Give the same --arch, --init, --format and --keelson as to the build.
Keep the lock file in version control.

With --only, the named inputs move, along with what they newly need, and the other pins stay.`,
		Example: "  keelson-image lock --config gateway.toml --format squashfs --only openssl",
		Args:    withUsage(cobra.NoArgs),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, _ []string) error {
			options, err := flags.parse("")
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("only") {
				return build.LockOnly(cmd.Context(), c, options, only)
			}
			return build.Lock(cmd.Context(), c, options)
		}),
	}
	flags.declare(cmd)
	cmd.Flags().StringVar(&flags.format, "format", string(build.Overlay), "the `FORMAT` to pin for: "+formats)
	cmd.Flags().StringArrayVar(&only, "only", nil,
		"move only the input of this `NAME`, such as a package, an add-on or an image, or all of a kind (repeatable)")
	return cmd
}

func pullCommand() *cobra.Command {
	var (
		flags   = boardFlags{format: string(build.Overlay)}
		configs []string
		out     string
	)
	cmd := &cobra.Command{
		Use:   "pull --config BOARD.toml [--config ...] --out DIR",
		Short: "Fill a folder with the container images that boards need",
		Long: `Ask the boards' plugins for their images, and save each from its registry as an OCI archive.
With the folder in build.images.archives, a build asks no registry. What the folder has is not fetched again.`,
		Example: "  keelson-image pull --config vm-host.toml --config witness.toml --out images",
		Args:    withUsage(cobra.NoArgs),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, _ []string) error {
			if out == "" {
				return errors.New("--out needs a folder")
			}
			var failures error
			for _, flags.options.Config = range configs {
				options, err := flags.parse("")
				if err != nil {
					return err
				}
				if err := build.Pull(cmd.Context(), c, options, out); err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s: %w", options.Config, err))
				}
				if cmd.Context().Err() != nil {
					break
				}
			}
			return failures
		}),
	}
	cmd.Flags().StringArrayVar(&configs, "config", nil, "a board's config `FILE` (repeatable)")
	cmd.Flags().StringVar(&out, "out", "", "the `DIR` to fill")
	flags.declareTarget(cmd.Flags())
	require(cmd, "config", "out")
	return cmd
}

// boardFlags are those that build, validate, lock and pull share.
type boardFlags struct {
	options build.Options
	format  string
}

func (f *boardFlags) declare(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.options.Config, "config", "", "the board's config `FILE`")
	require(cmd, "config")
	f.declareTarget(cmd.Flags())
}

func (f *boardFlags) declareTarget(flags *pflag.FlagSet) {
	flags.StringVar(&f.options.Arch, "arch", "", "the `ARCH`: amd64 or arm64 (default: build.arch, else this machine's)")
	flags.StringVar(&f.options.Init, "init", "", initUsage)
	flags.StringVar(&f.options.Keelson, "keelson", "",
		"the `PATH` of Keelson's source, or of a release's tarball (default: where this program came from)")
}

const initUsage = "the init `SYSTEM`: systemd or openrc (default: build.init, else systemd)"

// parse checks the flags. out, if there is one, may give the format by its extension.
func (f *boardFlags) parse(out string) (options build.Options, err error) {
	options = f.options
	if !slices.Contains([]string{"", "amd64", "arm64"}, options.Arch) {
		return options, fmt.Errorf("no architecture is named %q; choose amd64 or arm64", options.Arch)
	}
	if _, err := osimage.ParseInit(options.Init); options.Init != "" && err != nil {
		return options, err
	}
	if options.Config == "" {
		return options, errors.New("--config needs a file")
	}
	if options.Format, err = build.ParseFormat(f.format, out); err != nil {
		return options, err
	}
	if options.Keelson != "" {
		options.Keelson, err = filepath.Abs(options.Keelson)
	} else {
		options.Keelson, err = build.FindKeelson()
	}
	return options, err
}
