// Package bootstrap makes and reads the credentials that a cluster starts from: a site's
// certificate authorities, tokens and kubeconfigs, and the drop-ins that carry them to its nodes.
package bootstrap

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// Site is the "site" table of an engine. A drop-in fills in the credentials.
type Site struct {
	Required    bool          `toml:"required,omitempty" doc:"Wait for a drop-in instead of creating a cluster without one."`
	FounderWait time.Duration `toml:"founder_wait,omitzero" doc:"How long the founder of a one-node site, if it has no cluster data, looks for an existing cluster before it creates one."`
	GiveUpAfter time.Duration `toml:"give_up_after,omitzero" doc:"How long a node that has a cluster of its own tries to join another before it returns to its own. With 0s it never gives up."`
	StartDelay  time.Duration `toml:"start_delay,omitzero" doc:"How long a node that has joined waits at boot, to stagger a cold start."`

	Founder     bool         `toml:"founder,omitempty" doc:"Whether this node creates the cluster, once the other nodes have confirmed that none exists."`
	Peers       []netip.Addr `toml:"peers,omitempty" doc:"Addresses of control-plane nodes, to ask besides cluster.endpoint."`
	CA          string       `toml:"ca,omitempty" doc:"The cluster's CA certificate, as PEM. The node trusts no other."`
	Token       Token        `toml:"token,omitempty" secret:"true" doc:"The bootstrap token."`
	Expires     string       `toml:"expires,omitempty" doc:"When the cluster stops accepting the token. It is only quoted in messages."`
	Key         string       `toml:"key,omitempty" secret:"true" doc:"The key with which an invited control plane decrypts the cluster's certificate authorities."`
	Authorities Authorities  `toml:"authorities,omitempty" secret:"true" doc:"The cluster's signing keys and their certificates, by file name."`
}

// DefaultSite is the table of a node that has no drop-in.
func DefaultSite() Site {
	// A minute is long enough for nodes that were invited later, and powered on with the founder, to boot.
	return Site{FounderWait: time.Minute, GiveUpAfter: 10 * time.Minute}
}

// Given says whether the node has a drop-in.
func (s Site) Given() bool { return s.CA != "" }

// Check adds what is wrong with the table on a node of this board.
func (s Site) Check(board sdk.Board, problems *sdk.Problems) {
	if !s.Given() {
		if s.Founder || s.Token != "" || s.Key != "" || len(s.Authorities) > 0 {
			problems.Add("site",
				`has credentials but no ca: use a whole drop-in from "keelson-image site new" or "keelson cluster invite"`)
		}
		return
	}
	if _, err := ParseCertificate(s.CA); err != nil {
		problems.Add("site.ca", "%v", err)
	}
	if board.Cluster.Endpoint == "" {
		problems.Add("site", "needs cluster.endpoint, the address at which every node reaches the API")
	}
	if !tokenForm.MatchString(string(s.Token)) && (s.Token != "" || len(s.Authorities) == 0) {
		problems.Add("site.token", "must be 6 lower-case letters or digits, a dot, and 16 more")
	}
	s.checkRole(board.Node.Role, problems)
}

func (s Site) checkRole(role sdk.Role, problems *sdk.Problems) {
	holdsKeys := len(s.Authorities) > 0
	switch {
	case s.Founder && (role != sdk.ControlPlane || !holdsKeys):
		problems.Add("site.founder", "is for a control plane whose drop-in contains the authorities")
	case role == sdk.Worker && (holdsKeys || s.Key != ""):
		problems.Add("site", "is a control plane's, and a worker must have no CA key: use a worker's drop-in")
	case role != sdk.Worker && !holdsKeys && s.Key == "":
		problems.Add("site", "is a worker's, but node.role is %s: use a drop-in for that role", role)
	case holdsKeys:
		if err := s.Authorities.Verify(s.CA); err != nil {
			problems.Add("site.authorities", "%v", err)
		}
	}
}

// ParseCertificate reads the first certificate of a PEM text.
func ParseCertificate(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("contains no PEM certificate")
	}
	return x509.ParseCertificate(block.Bytes)
}

// SameAuthority says whether two certificates are for one key. Either may have been signed again.
func SameAuthority(a, b string) bool {
	first, firstErr := ParseCertificate(a)
	second, secondErr := ParseCertificate(b)
	return firstErr == nil && secondErr == nil &&
		string(first.RawSubjectPublicKeyInfo) == string(second.RawSubjectPublicKeyInfo)
}

// Token is a Kubernetes bootstrap token.
type Token string

var tokenForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// NewToken returns a random token.
func NewToken() Token {
	text := strings.ToLower(rand.Text())
	return Token(text[:6] + "." + text[6:22])
}

// ID is the half that is no secret.
func (t Token) ID() string {
	id, _, _ := strings.Cut(string(t), ".")
	return id
}

// Secret is the other half.
func (t Token) Secret() string { return strings.TrimPrefix(string(t), t.ID()+".") }

// WorkersToken is the token that this node is to give to its cluster, if any.
func (s Site) WorkersToken() Token {
	if len(s.Authorities) == 0 {
		return ""
	}
	return s.Token
}

// MayFound says whether a blank node in this role founds a cluster if it finds none.
func (s Site) MayFound(role sdk.Role) bool {
	return role == sdk.ControlPlane && (s.Founder || (!s.Given() && !s.Required))
}

// RequireCluster refuses the CA of a snapshot that the drop-in would at once abandon.
func (s Site) RequireCluster(ca string) error {
	if s.Given() && !SameOrSuccessor(ca, s.CA) {
		return errors.New("the snapshot is of another cluster than this node's drop-in: remove the drop-in first")
	}
	return nil
}
