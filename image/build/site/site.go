// Package site makes, offline, the credentials of one cluster: a drop-in for each of its nodes, or the assets that
// the assets engine starts from.
package site

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

// Options describes a new site. With a ConfigFile, an empty Engine or Endpoint means the board's.
type Options struct {
	bootstrap.Plan
	// ConfigFile is the board's. Without one, the default config is assumed.
	ConfigFile string
	// KeyFiles are the private keys that sign the drop-ins, if any.
	KeyFiles []string
}

// New writes the new folder dir, with NAME.toml for each node, whole or not at all.
func New(dir string, opts Options) error {
	p := sitePlan{Plan: opts.Plan}
	if err := p.readBoard(opts.ConfigFile); err != nil {
		return err
	}
	if err := p.readKeys(opts.ConfigFile, opts.KeyFiles); err != nil {
		return err
	}
	return p.write(dir)
}

var plannedNode = regexp.MustCompile(`^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)=([^@]*)(?:@(.+))?$`)

// ParseNode reads NAME=ROLE or NAME=ROLE@ADDRESS.
func ParseNode(arg string) (node bootstrap.PlannedNode, err error) {
	parts := plannedNode.FindStringSubmatch(arg)
	if parts == nil {
		return node, errors.New("a node is NAME=ROLE or NAME=ROLE@ADDRESS, " +
			"with a name of lower-case letters, digits and dashes")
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

func (p *sitePlan) readBoard(file string) (err error) {
	if file == "" {
		return nil
	}
	if p.board, err = config.Load(config.Sources{File: file}); err != nil {
		return err
	}
	cluster := p.board.Board.Cluster
	if p.Engine != "" && p.Engine != cluster.Engine {
		return fmt.Errorf("%s has the engine %q, not %q; leave out --engine", file, cluster.Engine, p.Engine)
	}
	p.Engine, p.Endpoint = cluster.Engine, cmp.Or(p.Endpoint, cluster.Endpoint)
	return nil
}

func (p sitePlan) write(dir string) error {
	if p.Endpoint == "" || p.Stagger < 0 {
		return errors.New("give --endpoint HOST:PORT, the address at which every node reaches the API, " +
			"and no negative --stagger")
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
				"give a free one for kube-vip to announce, or a load balancer's", node.Name)
		}
		if p.board == nil {
			continue
		}
		for _, subnet := range append(p.board.Board.Cluster.PodSubnets(), p.board.Board.Cluster.ServiceSubnets()...) {
			if subnet.Contains(node.Address) {
				return fmt.Errorf("%s, the address of %s, is inside the cluster's own subnet %s; move one of them",
					node.Address, node.Name, subnet)
			}
		}
	}
	return nil
}

// writeSecretFolder makes the whole folder or none of it, and never replaces one.
func writeSecretFolder(dir string, fill func(staged string) error) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s exists, and may contain a cluster's only keys: name a new folder", dir)
	}
	staged, err := os.MkdirTemp(filepath.Dir(filepath.Clean(dir)), ".keys-")
	if err != nil {
		return fmt.Errorf("make %s: %w", dir, err)
	}
	defer func() { _ = os.RemoveAll(staged) }()
	if err := fill(staged); err != nil {
		return err
	}
	return durable.Rename(staged, dir)
}
