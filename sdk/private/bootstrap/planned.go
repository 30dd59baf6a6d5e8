package bootstrap

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// plannedPrefix starts a node's entry, "urn:keelson:node:ROLE:NAME", among the names of a site's CA.
// They are kept there because a release refuses a drop-in with a key that it does not know.
const plannedPrefix = "urn:keelson:node:"

// PlannedNodes lists the nodes that could tell of an earlier cluster: etcd's members and,
// where there is only one, the workers. It is empty if the CA does not say.
type PlannedNodes []PlannedNode

func (p Plan) plannedNodes() PlannedNodes {
	if members := PlannedNodes(p.Nodes).Only(true); len(members) > 1 {
		return members
	}
	return p.Nodes
}

// Only returns etcd's members or, given false, the workers.
func (r PlannedNodes) Only(members bool) PlannedNodes {
	return slices.DeleteFunc(slices.Clone(r), func(n PlannedNode) bool { return (n.Role != sdk.Worker) != members })
}

// writeInto signs the cluster's CA certificate again, with the planned nodes in it.
func (r PlannedNodes) writeInto(authorities Authorities) error {
	ca, err := authorities.Load(ClusterCA)
	if err != nil {
		return err
	}
	for _, node := range r {
		entry, err := url.Parse(plannedPrefix + string(node.Role) + ":" + node.Name)
		if err != nil {
			return err
		}
		ca.Leaf.URIs = append(ca.Leaf.URIs, entry)
	}
	der, err := x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	authorities[ClusterCA+".crt"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return err
}

// PlannedNodes returns the nodes that the site's CA names.
func (s Site) PlannedNodes() (nodes PlannedNodes) {
	ca, err := ParseCertificate(s.CA)
	if err != nil {
		return nil // Check reports it
	}
	for _, uri := range ca.URIs {
		if entry, ours := strings.CutPrefix(uri.String(), plannedPrefix); ours {
			role, name, _ := strings.Cut(entry, ":")
			nodes = append(nodes, PlannedNode{Name: name, Role: sdk.Role(role)})
		}
	}
	return nodes
}

// Has says whether a node of this name is listed.
func (r PlannedNodes) Has(name string) bool {
	return slices.ContainsFunc(r, func(n PlannedNode) bool { return n.Name == name })
}
