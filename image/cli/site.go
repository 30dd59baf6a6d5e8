package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/site"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const dropInKeyUsage = "sign with this private key's `FILE`, so that a USB stick can bring the drop-in (repeatable)"

func siteCommand() *cobra.Command {
	return group("site", "Prepare a cluster of several nodes, or many sites from a spreadsheet", "",
		siteNewCommand(), siteSignCommand())
}

func siteNewCommand() *cobra.Command {
	var (
		options site.Options
		fleet   fleetFlags
	)
	cmd := &cobra.Command{
		Use:   "new {DIR NAME=ROLE[@ADDRESS]... | [DIR] --csv FILE}",
		Short: "Make a site's credentials offline, and write a drop-in for each node",
		Long: `Make a site's credentials offline, and write DIR/NAME.toml for each node. The files are secret.

ROLE is control-plane, witness or worker. The first control plane is the founder, which creates the cluster.
Give addresses if some nodes are not on the founder's network link. A site with two etcd members is refused,
since it would stop if either were down.

With --csv, write DIR/SITE/NODE.toml for each row of a spreadsheet, or nothing if any row is bad. Its columns are
site, node, role, endpoint, address, serial, mac and any dotted key of the config, which the board's plugins check.
DIR is by default the folder ` + fleetDir + ` beside the config. On a second run, every site keeps its keys.`,
		Example: "  keelson-image site new plant --config board.toml --endpoint 10.0.0.5:6443 " +
			"a=control-plane b=control-plane w=witness\n" +
			"  keelson-image site new --config board.toml --csv sites.csv",
		Args: fleet.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("csv") {
				return fleet.run(cmd, args, options)
			}
			for _, arg := range args[1:] {
				node, err := site.ParseNode(arg)
				if err != nil {
					return fmt.Errorf("%s: %w", arg, err)
				}
				options.Nodes = append(options.Nodes, node)
			}
			if options.ConfigFile != "" && !cmd.Flags().Changed("engine") {
				options.Engine = ""
			}
			if err := site.New(args[0], options); err != nil {
				return err
			}
			return printf(cmd, "Wrote a drop-in for each node to %s. They are secret; each goes in %s on its node.\n",
				args[0], bootstrap.DropInDir)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.ConfigFile, "config", "", "the board's config `FILE`, for its engine, endpoint and subnets")
	flags.StringVar(&options.Engine, "engine", "kubeadm", "the board's cluster.engine, if there is no --config")
	flags.StringVar(&options.Endpoint, "endpoint", "",
		"the `HOST:PORT` at which every node reaches the API server (default: cluster.endpoint)")
	flags.DurationVar(&options.Stagger, "stagger", 0,
		"when the whole site is powered on, start each node this much later than the one named before it")
	flags.StringArrayVar(&options.KeyFiles, "key", nil, dropInKeyUsage)
	fleet.declare(cmd)
	return cmd
}

func siteSignCommand() *cobra.Command {
	var keyFiles []string
	cmd := &cobra.Command{
		Use:   "sign FILE... --key FILE",
		Short: "Sign drop-ins in place, so that a device takes them from a USB stick",
		Long: `Sign drop-ins in place, so that a device takes them from a USB stick. Sign a file again after editing it.
The signature is a comment in the first line. A file that root puts in config.d needs none.`,
		Example: "  keelson-image site sign plant/a.toml --key release.key",
		Args:    withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, files []string) error {
			if err := site.Sign(files, keyFiles); err != nil {
				return err
			}
			return printf(cmd, "Signed %s\n", strings.Join(files, "\nSigned "))
		},
	}
	cmd.Flags().StringArrayVar(&keyFiles, "key", nil, dropInKeyUsage)
	require(cmd, "key")
	return cmd
}

func assetsCommand() *cobra.Command {
	var assets site.Assets
	render := &cobra.Command{
		Use:   "render --config FILE [DIR]",
		Short: "Make a cluster's keys and manifests, for the assets engine to start from",
		Long: "Make a cluster's keys and manifests, for the assets engine to start from.\n" +
			"DIR is by default the folder " + board.AssetsDir + " beside the config, where build and lab look for it.\n" +
			"A build leaves it out of the image: copy it to " + assetdir.DeviceDir + " on the cluster's device.",
		Example: "  keelson-image assets render --config board/config.toml --san gateway.example.com",
		Args:    cobra.MaximumNArgs(1),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, args []string) error {
			dir := append(args, filepath.Join(filepath.Dir(assets.ConfigFile), board.AssetsDir))[0]
			if err := assets.Write(cmd.Context(), c, dir); err != nil {
				return err
			}
			return printf(cmd, "Wrote %s. It contains the cluster's keys, so keep it secret. "+
				"Set cluster.engine = %q to use it.\n", dir, assetdir.Engine)
		}),
	}
	flags := render.Flags()
	flags.StringVar(&assets.ConfigFile, "config", "",
		"the board's config `FILE`, for its subnets, domain, endpoint and Kubernetes version")
	flags.StringSliceVar(&assets.SANs, "san", nil, "a further `NAME` or address for the API server's certificate")
	flags.StringSliceVar(&assets.Etcd.Servers, "etcd-servers", nil,
		"the `URL`s of an external etcd, in place of one among the assets")
	flags.StringVar(&assets.EtcdTLS, "etcd-tls", "", "a `DIR` with the external etcd's ca.crt, client.crt and client.key")
	addProgramFlags(flags, &assets.Programs)
	require(render, "config")
	return group("assets", "Prepare a self-hosted control plane", "", render)
}
