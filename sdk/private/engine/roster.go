package engine

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// rosterPrefix starts a node's entry, "urn:keelson:node:ROLE:NAME", among the names of a site's CA.
// They are kept there because a release refuses a drop-in with a key that it does not know.
const rosterPrefix = "urn:keelson:node:"

// roster lists the nodes that could tell of an earlier cluster: etcd's members and,
// where there is only one, the workers. It is empty if the CA does not say.
type roster []PlannedNode

func (p Plan) roster() roster {
	if members := roster(p.Nodes).only(true); len(members) > 1 {
		return members
	}
	return p.Nodes
}

func (r roster) only(members bool) roster {
	return slices.DeleteFunc(slices.Clone(r), func(n PlannedNode) bool { return (n.Role != sdk.Worker) != members })
}

// writeInto signs the cluster's CA certificate again, with the roster in it.
func (r roster) writeInto(authorities Authorities) error {
	ca, err := authorities.Load(ClusterCA)
	if err != nil {
		return err
	}
	for _, node := range r {
		entry, err := url.Parse(rosterPrefix + string(node.Role) + ":" + node.Name)
		if err != nil {
			return err
		}
		ca.Leaf.URIs = append(ca.Leaf.URIs, entry)
	}
	der, err := x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	authorities[ClusterCA+".crt"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return err
}

func (s Site) roster() (nodes roster) {
	ca, err := ParseCertificate(s.CA)
	if err != nil {
		return nil // Check reports it
	}
	for _, uri := range ca.URIs {
		if entry, ours := strings.CutPrefix(uri.String(), rosterPrefix); ours {
			role, name, _ := strings.Cut(entry, ":")
			nodes = append(nodes, PlannedNode{Name: name, Role: sdk.Role(role)})
		}
	}
	return nodes
}

// plannedAlone says whether the founder has nobody to ask.
func (s Site) plannedAlone() bool { return len(s.roster()) == 1 }

// voice is a node that has said that it is blank. Only a member can speak as one.
type voice struct {
	name   string
	member bool
}

// lacking names those whose word the founder still needs, and is empty once it has enough.
func (s Site) lacking(founder string, heard []voice) string {
	planned := s.roster()
	members, workers := planned.only(true), planned.only(false)
	switch {
	case len(planned) == 0:
		// The drop-in does not say how large the site is. The smallest that has peers has two.
		others := slices.DeleteFunc(slices.Clone(heard), func(v voice) bool { return !v.member || v.name == founder })
		if short := max(2, len(s.Peers)) - len(others); short > 0 {
			return fmt.Sprintf("%d more of the site's control planes and witnesses", short)
		}
	case len(members) > 1:
		// All of them: any one could hold the only copy of a cluster's data.
		silent := members.silent(heard)
		return strings.Join(slices.DeleteFunc(silent, func(name string) bool { return name == founder }), " and ")
	case len(workers) > 0:
		// They hold none of that data, so one that is dead or comes later need not hold up the site.
		silent := workers.silent(heard)
		if short := len(silent) - (len(workers)-1)/2; short == len(silent) {
			return strings.Join(silent, " and ")
		} else if short > 0 {
			return fmt.Sprintf("%d of the workers %s", short, strings.Join(silent, ", "))
		}
	}
	return ""
}

func (r roster) silent(heard []voice) (names []string) {
	for _, node := range r {
		if !slices.Contains(heard, voice{node.Name, node.Role != sdk.Worker}) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (r roster) has(name string) bool {
	return slices.ContainsFunc(r, func(n PlannedNode) bool { return n.Name == name })
}
