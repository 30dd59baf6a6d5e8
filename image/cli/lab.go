package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/build/releases"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/lab"
)

func labCommand() *cobra.Command {
	const long = `Boot the image as real nodes, in Linux namespaces or under QEMU. The lab needs root and Linux 5.8 or
newer, but no container registry. Its nodes are kept in $KEELSON_LAB, by default /var/lib/keelson-lab.
Root in a node shares this machine's kernel, so boot only what you trust.`
	return group("lab", "Boot the image as real nodes, in Linux namespaces or under QEMU", long,
		upCommand(), execCommand(), forwardCommand(), listCommand(), imagesCommand(), labReleaseCommand(),
		eachNodeCommand("cut", "Cut the power: unsynced writes are lost, and `up` boots the node again", lab.Lab.Cut),
		eachNodeCommand("unplug", "Pull the network cable, until `plug` or the next boot", lab.Lab.Unplug),
		eachNodeCommand("plug", "Put the network cable back", lab.Lab.Plug),
		eachNodeCommand("freeze", "Stop every process, as in a hang, until `thaw` or the next boot", lab.Lab.Freeze),
		eachNodeCommand("thaw", "Let a frozen node go on", lab.Lab.Thaw),
		eachNodeCommand("down", "Remove nodes and their disks", lab.Lab.Down),
	)
}

// inLab opens the lab for a command.
func inLab(run func(cmd *cobra.Command, l lab.Lab, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		l, err := lab.Open()
		if err != nil {
			return err
		}
		return run(cmd, l, args)
	}
}

func eachNodeCommand(subcommand, short string, act func(lab.Lab, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use:   subcommand + " NAME...",
		Short: short,
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: inLab(func(cmd *cobra.Command, l lab.Lab, names []string) error {
			for _, name := range names {
				if err := act(l, cmd.Context(), name); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forward NAME [LOCAL:]PORT...",
		Short: "Forward TCP ports of 127.0.0.1 to a node, until interrupted",
		Long: `Forward TCP ports of 127.0.0.1 to a node until interrupted, through its reboots and power cuts.
With :PORT, any free local port is taken. Every user of this machine can connect to a forwarded port.`,
		Example: "  keelson-image lab forward n1 8080:30080 6443",
		Args:    withUsage(cobra.MinimumNArgs(2)),
		RunE: inLab(func(cmd *cobra.Command, l lab.Lab, args []string) (err error) {
			ports := make([]lab.Ports, len(args[1:]))
			for i, arg := range args[1:] {
				if ports[i], err = lab.ParsePorts(arg); err != nil {
					return err
				}
			}
			return l.Forward(cmd.Context(), args[0], ports, cmd.OutOrStdout(), cmd.ErrOrStderr())
		}),
	}
}

func listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the nodes, with their power, address and console log",
		Args:  cobra.NoArgs,
		RunE: inLab(func(cmd *cobra.Command, l lab.Lab, _ []string) error {
			nodes, err := l.List()
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(nodes)
			}
			return printNodes(cmd.OutOrStdout(), nodes)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printNodes(w io.Writer, nodes []lab.Summary) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tPOWER\tINIT\tADDRESS\tCONSOLE")
	for _, node := range nodes {
		power := "off"
		if node.On {
			power = "on for " + time.Since(node.Booted).Round(time.Second).String()
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", node.Name, power, node.Init, node.Address, node.Console)
	}
	return table.Flush()
}

func imagesCommand() *cobra.Command {
	var options programs.Options
	cmd := &cobra.Command{
		Use:   "images",
		Short: "Assemble the lab's control-plane images and print their folder",
		Long: `Assemble the container images that kubeadm names from programs, with no registry, and print a folder
for build.images.archives. They have the names of the registry's images, but not their content.`,
		Args: cobra.NoArgs,
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, _ []string) error {
			dir, err := lab.Images(cmd.Context(), c, options)
			if err != nil {
				return err
			}
			return printf(cmd, "%s\n", dir)
		}),
	}
	addProgramFlags(cmd.Flags(), &options)
	cmd.Flags().StringVar(&options.Arch, "arch", "", "the `ARCH`: amd64 or arm64 (default: this machine's)")
	return cmd
}

func labReleaseCommand() *cobra.Command {
	var (
		packing releases.Options
		options upOptions
		padding uint16
	)
	cmd := &cobra.Command{
		Use:   "release --release VERSION --key FILE --out FILE",
		Short: "Build what `up` would boot, as a release that this machine's nodes can upgrade to",
		Long: `Build what up would boot, as a release for nodes in namespaces. It contains a list of layers in this
machine's cache in place of a filesystem, so it boots nowhere else.`,
		Args: withUsage(cobra.NoArgs),
		RunE: inLab(func(cmd *cobra.Command, _ lab.Lab, _ []string) error {
			spec, err := options.over(lab.Spec{}, cmd.Flags())
			if err != nil {
				return err
			}
			c, err := cache.Default(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			described, root, err := lab.Release(cmd.Context(), c, spec, int(padding)<<20)
			if err != nil {
				return err
			}
			packed, err := releases.Pack(cmd.Context(), packing, described, root, spec.Config)
			if err != nil {
				return err
			}
			return printPacked(cmd, packed)
		}),
	}
	addReleaseFlags(cmd, &packing)
	options.declare(cmd.Flags())
	cmd.Flags().Uint16Var(&padding, "pad", 0, "pad the root to this many `MiB`, so that writing it takes time")
	return cmd
}
