package cli

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

func siteCommand() *cobra.Command {
	var plan bootstrap.Plan
	var configFile string
	var keyFiles []string
	create := &cobra.Command{
		Use:   "new DIR NAME=ROLE[@ADDRESS]...",
		Short: "Make a site's credentials offline, and write a drop-in for each node",
		Long: "Make a site's credentials offline, and write DIR/NAME.toml for each node.\n" +
			"The first control plane is the founder. Nodes that share no link with it need the addresses.",
		Example: "  keelson-image site new plant --config board.toml --endpoint 10.0.0.5:6443 " +
			"a=control-plane b=control-plane w=witness",
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args[1:] {
				node, err := parsePlannedNode(arg)
				if err != nil {
					return fmt.Errorf("%s: %w", arg, err)
				}
				plan.Nodes = append(plan.Nodes, node)
			}
			site := sitePlan{Plan: plan}
			if err := site.readBoard(configFile, cmd.Flags().Changed("engine")); err != nil {
				return err
			}
			if err := site.readKeys(configFile, keyFiles); err != nil {
				return err
			}
			if err := site.write(args[0]); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote a drop-in for each node to %s. They are secret; each goes in %s on its node.\n", args[0], bootstrap.DropInDir)
			return err
		},
	}
	create.Flags().StringVar(&configFile, "config", "", "the board's `FILE`, for its engine, endpoint and subnets")
	create.Flags().StringVar(&plan.Engine, "engine", "kubeadm", "the board's cluster.engine, if there is no --config")
	create.Flags().StringVar(&plan.Endpoint, "endpoint", "", "the API's stable `HOST:PORT`")
	create.Flags().DurationVar(&plan.Stagger, "stagger", 0, "how much later each node starts at a cold start than the one named before it")
	create.Flags().StringArrayVar(&keyFiles, "key", nil, dropInKeyUsage)
	cmd := &cobra.Command{
		Use: "site", Short: "Prepare a cluster of several nodes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create, siteSignCommand())
	return cmd
}

var plannedNode = regexp.MustCompile(`^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)=([^@]*)(?:@(.+))?$`)

func parsePlannedNode(arg string) (node bootstrap.PlannedNode, err error) {
	parts := plannedNode.FindStringSubmatch(arg)
	if parts == nil {
		return node, errors.New("a node is NAME=ROLE or NAME=ROLE@ADDRESS, with a name of lower-case letters, digits and dashes")
	}
	node.Name = parts[1]
	if node.Role, err = bootstrap.ParseRole(parts[2]); err == nil && parts[3] != "" {
		node.Address, err = netip.ParseAddr(parts[3])
	}
	return node, err
}

// sitePlan is a site of one board.
type sitePlan struct {
	bootstrap.Plan
	// board is nil if it is not known.
	board *config.Config
	// keys sign the drop-ins.
	keys []ed25519.PrivateKey
}

func (p *sitePlan) readBoard(file string, engineGiven bool) (err error) {
	if file == "" {
		return nil
	}
	if p.board, err = config.Load(config.Sources{File: file}); err != nil {
		return err
	}
	cluster := p.board.Board.Cluster
	if engineGiven && p.Engine != cluster.Engine {
		return fmt.Errorf("%s has the engine %q, not %q; leave out --engine", file, cluster.Engine, p.Engine)
	}
	p.Engine, p.Endpoint = cluster.Engine, cmp.Or(p.Endpoint, cluster.Endpoint)
	return nil
}

func (p sitePlan) write(dir string) error {
	if p.Endpoint == "" || p.Stagger < 0 {
		return errors.New("give --endpoint HOST:PORT, the address at which every node reaches the API, and no negative --stagger")
	}
	dropIns, err := p.DropIns(time.Now())
	if err != nil {
		return err
	}
	if err := errors.Join(p.checkQuorum(), p.checkAddresses()); err != nil {
		return err
	}
	return writeSecretFolder(dir, func(staged string) error {
		for _, dropIn := range dropIns {
			file := filepath.Join(staged, dropIn.Name+".toml")
			content, err := dropIn.Marshal()
			if err == nil && len(p.keys) > 0 {
				content, err = media.File{Source: file, Content: content}.Sign(p.keys...)
			}
			if err == nil {
				err = durable.WriteFile(file, content, 0o600)
			}
			if err != nil {
				return err
			}
			if err := p.checkDropIn(file, content); err != nil {
				return errors.New(strings.ReplaceAll(err.Error(), staged, dir))
			}
		}
		return nil
	})
}

// checkDropIn reads it as its node will: over the board's config.
func (p sitePlan) checkDropIn(file string, content []byte) error {
	if p.board != nil {
		_, err := p.board.With(file, content)
		return err
	}
	if _, err := config.Load(config.Sources{File: file}); err != nil {
		return fmt.Errorf("%w\nthis assumes the default config; name the board's with --config", err)
	}
	return nil
}

func (p sitePlan) count(role sdk.Role) int {
	return len(slices.DeleteFunc(slices.Clone(p.Nodes), func(n bootstrap.PlannedNode) bool { return n.Role != role }))
}

func (p sitePlan) checkQuorum() error {
	if p.count(sdk.ControlPlane)+p.count(sdk.Witness) == 2 {
		return errors.New("with two members, etcd stops whenever either is off; " +
			"add a NAME=witness or a third control plane, or make one of the two a worker")
	}
	return nil
}

// checkAddresses lets the endpoint be a node's own address only where that node alone serves the API.
func (p sitePlan) checkAddresses() error {
	endpoint, _ := netip.ParseAddrPort(p.Endpoint) // a name is no node's address
	floats := p.count(sdk.ControlPlane) > 1 || (p.board != nil && p.board.Plugins["kube-vip"].Enabled)
	for _, node := range p.Nodes {
		isEndpoint := node.Address.IsValid() && node.Address.Unmap() == endpoint.Addr().Unmap()
		if isEndpoint && (floats || node.Role != sdk.ControlPlane) {
			return fmt.Errorf("the endpoint is the address of %s; "+
				"give a free one for kube-vip to hold, or a load balancer's", node.Name)
		}
		if p.board == nil {
			continue
		}
		for _, subnet := range []netip.Prefix{p.board.Board.Cluster.PodSubnet, p.board.Board.Cluster.ServiceSubnet} {
			if subnet.Contains(node.Address) {
				return fmt.Errorf("%s, the address of %s, is inside the cluster's own subnet %s; move one of them",
					node.Address, node.Name, subnet)
			}
		}
	}
	return nil
}
