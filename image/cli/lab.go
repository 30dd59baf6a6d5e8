package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/lab"
)

func labCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lab",
		Short: "Boot the image as real nodes, in Linux namespaces or under QEMU",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		upCommand(), execCommand(), forwardCommand(), listCommand(), imagesCommand(), labReleaseCommand(),
		eachNodeCommand("cut", "Cut the power: unsynced writes are lost, and `up` boots the node again", lab.Lab.Cut),
		eachNodeCommand("unplug", "Pull the network cable, until `plug` or the next boot", lab.Lab.Unplug),
		eachNodeCommand("plug", "Put the network cable back", lab.Lab.Plug),
		eachNodeCommand("down", "Remove nodes and their disks", lab.Lab.Down),
	)
	return cmd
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

// withUsage adds the right form to an error about the arguments.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

func eachNodeCommand(verb, short string, act func(lab.Lab, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " NAME...",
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
		Args:  withUsage(cobra.MinimumNArgs(2)),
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
		Short: "List the nodes",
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
