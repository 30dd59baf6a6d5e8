package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
)

const formats = "overlay, sysext, squashfs or disk"

func buildCommand() *cobra.Command {
	var (
		flags boardFlags
		out   string
	)
	cmd := &cobra.Command{
		Use:   "build --config BOARD.toml --out FILE",
		Short: "Build a board's image",
		Long: "Validate a board's config with its plugins, gather what they need, and write it as:\n\n" +
			"  .tar       overlay   files to lay over your own root\n" +
			"  .raw       sysext    the same, as a systemd system extension\n" +
			"  .squashfs  squashfs  a whole read-only root, on Debian\n" +
			"  .img       disk      a bootable GPT disk with that root in one of two slots\n\n" +
			"The first build pins its inputs in BOARD.lock, and later ones keep to them.",
		Example: "  keelson-image build --config gateway.toml --arch arm64 --init openrc --out gateway.tar",
		Args:    withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, options, err := flags.open(cmd, out)
			if err != nil {
				return err
			}
			report, err := build.Image(cmd.Context(), c, options, out)
			if err := errors.Join(err, report.Print(cmd.OutOrStdout())); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "\nWrote %s\n", out)
			return err
		},
	}
	flags.declare(cmd)
	cmd.Flags().StringVar(&flags.format, "format", "", "`FORMAT`: "+formats+" (default: by the extension)")
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` to write")
	cmd.Flags().StringVar(&flags.options.Version, "release", "", "the image's `VERSION` (default: build.version)")
	cmd.Flags().BoolVar(&flags.options.Offline, "offline", false, "use only the cache and local files")
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
	return cmd
}

func validateCommand() *cobra.Command {
	flags := boardFlags{format: string(build.Overlay)}
	cmd := &cobra.Command{
		Use:   "validate --config BOARD.toml",
		Short: "Check a board with its plugins and its own Kubernetes, and build nothing",
		Long: "Check a board as a build does first. Its plugins check the config, its API server every object\n" +
			"of every add-on, and the kubelet, containerd and the control plane's programs their settings.",
		Args: withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, options, err := flags.open(cmd, "")
			if err != nil {
				return err
			}
			if err := build.Validate(cmd.Context(), c, options); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "valid:", options.Config)
			return err
		},
	}
	flags.declare(cmd)
	cmd.Flags().BoolVar(&flags.options.Offline, "offline", false, "use only the cache and local files")
	cmd.Flags().StringArrayVar(&flags.options.DropIns, "drop-in", nil,
		"also check a device's drop-in `FILE` against the board")
	return cmd
}

func lockCommand() *cobra.Command {
	var flags boardFlags
	cmd := &cobra.Command{
		Use:   "lock --config BOARD.toml",
		Short: "Pin a board's inputs as they are now, and get them into the cache",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, options, err := flags.open(cmd, "")
			if err != nil {
				return err
			}
			return build.Lock(cmd.Context(), c, options)
		},
	}
	flags.declare(cmd)
	cmd.Flags().StringVar(&flags.format, "format", string(build.Overlay), "the `FORMAT` to pin for: "+formats)
	return cmd
}

// boardFlags are those that build, validate and lock share.
type boardFlags struct {
	options build.Options
	format  string
}

func (f *boardFlags) declare(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.options.Config, "config", "", "the board's config `FILE`")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	f.declareTarget(cmd)
}

func (f *boardFlags) declareTarget(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.options.Arch, "arch", "", "`ARCH`: amd64 or arm64 (default: build.arch, else this machine's)")
	flags.StringVar(&f.options.Init, "init", "", "init `SYSTEM`: systemd or openrc (default: build.init, else systemd)")
	flags.StringVar(&f.options.Keelson, "keelson", "", "`PATH` of Keelson's source, or of a release's tarball (default: the source that this program was built in)")
}

func (f *boardFlags) open(cmd *cobra.Command, out string) (c *cache.Cache, options build.Options, err error) {
	options = f.options
	if !slices.Contains([]string{"", "amd64", "arm64"}, options.Arch) {
		return nil, options, fmt.Errorf("no architecture is named %q; choose amd64 or arm64", options.Arch)
	}
	if _, err := osimage.ParseInit(options.Init); options.Init != "" && err != nil {
		return nil, options, err
	}
	if options.Config == "" {
		return nil, options, errors.New("--config needs a file")
	}
	if options.Format, err = build.ParseFormat(f.format, out); err != nil {
		return nil, options, err
	}
	if options.Keelson != "" {
		options.Keelson, err = filepath.Abs(options.Keelson)
	} else {
		options.Keelson, err = findKeelson()
	}
	if err != nil {
		return nil, options, err
	}
	c, err = cache.Default(cmd.ErrOrStderr())
	return c, options, err
}

// findKeelson returns the source that this program was built in, or the unpacked release that it is part of.
func findKeelson() (string, error) {
	if checkout, err := osimage.FindCheckout(); err == nil {
		return checkout, nil
	}
	self, _ := os.Executable() // without it there is no release
	if release, found := strings.CutSuffix(self, "/usr/bin/keelson-image"); found && release != "" {
		return release, nil
	}
	return "", errors.New("cannot find Keelson's files; name a release's tarball, or the source, with --keelson")
}

func imagesCommand() *cobra.Command {
	var options programs.Options
	cmd := &cobra.Command{
		Use:   "images",
		Short: "Assemble the lab's control-plane images and print their folder",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := cache.Default(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			dir, err := build.LabImages(cmd.Context(), c, options)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			}
			return err
		},
	}
	addProgramFlags(cmd.Flags(), &options)
	cmd.Flags().StringVar(&options.Arch, "arch", "", "`ARCH`: amd64 or arm64 (default: this machine's)")
	return cmd
}
