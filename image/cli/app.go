package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/internal/cache"
)

func appCommand() *cobra.Command {
	var (
		flags = boardFlags{format: string(build.Overlay)}
		app   build.AppOptions
		disks []string
	)
	cmd := &cobra.Command{
		Use:   "app NAME --config BOARD.toml --version VERSION --key FILE --out FILE",
		Short: "Pack and sign one of a board's add-ons, for devices to install",
		Long: `Check a board as a build does, and pack its add-on NAME with its container images into one signed file,
which "keelson app install" takes on a device. The add-on is a folder of manifests, a chart or a kustomization.
The key must be one that the board's build.app_keys has for NAME, and must allow all that the add-on does.`,
		Example: "  keelson-image app shop --config gateway.toml --version 1.1 --key apps.key \\\n" +
			"      --from shop-1.0.app --out shop-1.1.app",
		Args: withUsage(cobra.ExactArgs(1)),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, args []string) error {
			options, err := flags.parse("")
			if err != nil {
				return err
			}
			app.Name, app.Disks = args[0], map[string]string{}
			for _, disk := range disks {
				image, file, _ := strings.Cut(disk, "=")
				if image == "" || file == "" || app.Disks[image] != "" {
					return fmt.Errorf("--disk %s: give each image once, as in example.com/db-disk:1=db.qcow2", disk)
				}
				app.Disks[image] = file
			}
			packed, err := build.App(cmd.Context(), c, options, app)
			if err != nil {
				return err
			}
			if packed.Omitted > 0 {
				return printf(cmd, "Wrote %s: %d bytes, leaving out %d that devices have\n", app.Out, packed.Size, packed.Omitted)
			}
			return printf(cmd, "Wrote %s: %d bytes\n", app.Out, packed.Size)
		}),
	}
	flags.declare(cmd)
	set := cmd.Flags()
	set.StringVar(&app.Version, "version", "", "the app's `VERSION`, which starts with a number")
	set.StringVar(&app.KeyFile, "key", "", "the private key's `FILE`")
	set.StringVar(&app.Out, "out", "", "the `FILE` to write")
	set.StringArrayVar(&app.From, "from", nil,
		"leave out what the older bundle or release in `FILE` has, for devices that run it (repeatable)")
	set.StringArrayVar(&disks, "disk", nil,
		"carry a machine's raw or qcow2 disk as a container image, given as `IMAGE=FILE` (repeatable)")
	set.BoolVar(&flags.options.Offline, "offline", false, offlineUsage)
	require(cmd, "version", "key", "out")
	return cmd
}
