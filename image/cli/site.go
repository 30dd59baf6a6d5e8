package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/sdk/durable"
	"keelson.dev/keelson/sdk/engine"
)

func siteCommand() *cobra.Command {
	plan := engine.Plan{}
	create := &cobra.Command{
		Use:     "new DIR NAME=ROLE[@ADDRESS]...",
		Short:   "Make a site's credentials offline, and write a drop-in for each node",
		Long:    "Make a site's credentials offline, and write DIR/NAME.toml for each node.\nThe first control plane is the founder. Addresses let it ask its peers directly if it is ever wiped.",
		Example: "  keelson-image site new plant --endpoint 10.0.0.5:6443 a=control-plane b=control-plane w=witness",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args[1:] {
				node, err := parsePlannedNode(arg)
				if err != nil {
					return fmt.Errorf("%s: %w", arg, err)
				}
				plan.Nodes = append(plan.Nodes, node)
			}
			if err := writeSite(args[0], plan); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote a drop-in for each node to %s. They are secret; each goes in %s on its node.\n", args[0], engine.DropInDir)
			return err
		},
	}
	create.Flags().StringVar(&plan.Engine, "engine", "kubeadm", "the board's cluster.engine")
	create.Flags().StringVar(&plan.Endpoint, "endpoint", "", "the API's stable `HOST:PORT`")
	create.Flags().DurationVar(&plan.Stagger, "stagger", 0, "how much later each node starts at a cold start than the one named before it")
	cmd := &cobra.Command{
		Use: "site", Short: "Prepare a cluster of several nodes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create)
	return cmd
}

var plannedNode = regexp.MustCompile(`^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)=([^@]*)(?:@(.+))?$`)

func parsePlannedNode(arg string) (node engine.PlannedNode, err error) {
	parts := plannedNode.FindStringSubmatch(arg)
	if parts == nil {
		return node, errors.New("a node is NAME=ROLE or NAME=ROLE@ADDRESS, with a name of lower-case letters, digits and dashes")
	}
	node.Name = parts[1]
	if node.Role, err = engine.ParseRole(parts[2]); err == nil && parts[3] != "" {
		node.Address, err = netip.ParseAddr(parts[3])
	}
	return node, err
}

func writeSite(dir string, plan engine.Plan) error {
	if plan.Endpoint == "" || plan.Stagger < 0 {
		return errors.New("give --endpoint HOST:PORT, the address at which every node reaches the API, and no negative --stagger")
	}
	dropIns, err := plan.DropIns(time.Now())
	if err != nil {
		return err
	}
	return writeSecretFolder(dir, func(staged string) error {
		for _, dropIn := range dropIns {
			file := filepath.Join(staged, dropIn.Name+".toml")
			content, err := dropIn.Marshal()
			if err == nil {
				err = durable.WriteFile(file, content, 0o600)
			}
			if err != nil {
				return err
			}
			if _, err := config.Load(config.Sources{File: file}); err != nil {
				return errors.New(strings.ReplaceAll(err.Error(), staged, dir))
			}
		}
		return nil
	})
}
