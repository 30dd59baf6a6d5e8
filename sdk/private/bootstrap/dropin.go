package bootstrap

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk"
)

// DropInDir is where a device looks for its drop-in.
const DropInDir = sdk.StateDir + "/config.d"

// DropIn is the config that makes a device a node of one cluster.
type DropIn struct {
	// Name is empty to leave the node's name to the board.
	Name string
	Role sdk.Role
	// Cluster needs an Engine and an Endpoint. The rest is written if it is set.
	Cluster sdk.ClusterConfig
	Site    Site
}

// Marshal returns the file's content, which is secret.
func (d DropIn) Marshal() ([]byte, error) {
	node := map[string]string{"role": string(d.Role)}
	if d.Name != "" {
		node["name"] = d.Name
	}
	cluster := map[string]string{"engine": d.Cluster.Engine, "endpoint": d.Cluster.Endpoint}
	if c := d.Cluster; c.Domain != "" {
		cluster["pod_subnet"], cluster["service_subnet"] = c.PodSubnets().String(), c.ServiceSubnets().String()
		cluster["domain"] = c.Domain
	}
	file := bytes.NewBufferString("# Secret. Put this file in " + DropInDir + " on the node, with mode 0600.\n\n")
	encoder := toml.NewEncoder(file)
	encoder.Indent = ""
	err := encoder.Encode(struct {
		Node    map[string]string          `toml:"node"`
		Cluster map[string]string          `toml:"cluster"`
		Plugins map[string]map[string]Site `toml:"plugins"`
	}{node, cluster, map[string]map[string]Site{d.Cluster.Engine: {"site": d.Site}}})
	return file.Bytes(), err
}

// Plan is a site that does not exist yet.
type Plan struct {
	Engine, Endpoint string
	// Nodes are in order of rank. The first control plane is the founder.
	Nodes []PlannedNode
	// Stagger is how much later each rank starts than the one before.
	Stagger time.Duration
}

// PlannedNode is one node of a [Plan].
type PlannedNode struct {
	Name string
	Role sdk.Role
	// Address is optional.
	Address netip.Addr
}

// DropIns makes the site's credentials, and returns a drop-in for each node.
func (p Plan) DropIns(now time.Time) ([]DropIn, error) {
	founder := slices.IndexFunc(p.Nodes, func(n PlannedNode) bool { return n.Role == sdk.ControlPlane })
	if founder < 0 {
		return nil, errors.New("a site needs a node with the role control-plane")
	}
	authorities, err := NewAuthorities(now)
	if err != nil {
		return nil, err
	}
	if err := p.plannedNodes().writeInto(authorities); err != nil {
		return nil, err
	}
	token := NewToken()
	var dropIns []DropIn
	for rank, node := range p.Nodes {
		site := Site{
			Founder: rank == founder, CA: authorities[ClusterCA+".crt"],
			Token: token, StartDelay: time.Duration(rank) * p.Stagger,
		}
		if node.Role != sdk.Worker {
			site.Authorities = authorities
		}
		if site.Peers, err = p.peersOf(rank); err != nil {
			return nil, err
		}
		dropIns = append(dropIns,
			DropIn{node.Name, node.Role, sdk.ClusterConfig{Engine: p.Engine, Endpoint: p.Endpoint}, site})
	}
	return dropIns, nil
}

func (p Plan) peersOf(rank int) ([]netip.Addr, error) {
	var peers []netip.Addr
	for i, other := range p.Nodes {
		switch node := p.Nodes[rank]; {
		case i == rank:
		case other.Name == node.Name:
			return nil, fmt.Errorf("two nodes are named %s", node.Name)
		case other.Address.IsValid() && other.Address == node.Address:
			return nil, fmt.Errorf("%s and %s have the same address", node.Name, other.Name)
		case other.Address.IsValid() && other.Role != sdk.Worker:
			peers = append(peers, other.Address)
		}
	}
	return peers, nil
}

// ParseRole reads a role from a command line.
func ParseRole(text string) (sdk.Role, error) {
	if role := sdk.Role(text); role == sdk.ControlPlane || role == sdk.Worker || role == sdk.Witness {
		return role, nil
	}
	return "", fmt.Errorf("the role must be control-plane, worker or witness, not %q", text)
}
